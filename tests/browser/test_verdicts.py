"""The Checks and Forecast tabs claim only what was traced, and compare like with like."""

from playwright.sync_api import expect

from lrviz.formats import read
from tests.support.designs import workspace

SHARED = {"peak_lr": 3e-4, "warmup": {"length": 600}}
COSINE = {"name": "cosine", "phases": [{"shape": "cosine", "to": "10%"}]} | SHARED
LINEAR = {"name": "linear", "phases": [{"shape": "linear", "to": "10%"}]} | SHARED
LONGER = COSINE | {"name": "longer", "run": {"steps": 9000}}
LOG = {"name": "crashed", "log": {"steps": [0, 600, 2000], "lr": [0, 3e-4, 2.6e-4]}}
RESTARTS = {"call": "torch.optim.lr_scheduler.CosineAnnealingWarmRestarts", "args": {"T_0": 9000}}
TWICE_WRONG = {
    "name": "two cosines",
    "lr": 3e-4,
    "call": "torch.optim.lr_scheduler.SequentialLR",
    "args": {"milestones": [2000], "schedulers": [RESTARTS, RESTARTS]},
}


def test_like_is_ranked_with_like_a_suggestion_comes_once_and_a_fix_clears(visit):
    app = visit().open(workspace(COSINE, LINEAR, LONGER, LOG, TWICE_WRONG, run={"steps": 6000}))
    ranking = app.tab("Forecast").page.locator(".st-key-ranking")
    expect(ranking.locator("td:nth-child(1)")).to_have_text(
        ["none", "1", "2, tie", "2, tie", "none"]
    )
    expect(ranking.locator("td:nth-child(3)")).to_have_text(["9,000", *["6,000"] * 3, "2,001"])
    expect(ranking).to_contain_text("stops at step 2,000 of 6,000, so its loss is not final")

    app.click("Suggest a decay").click("Suggest a decay")
    expect(app.page.get_by_text("so nothing was added")).to_be_visible()
    assert list(read(app.page.url).timelines)[4:] == ["two cosines", "suggested"]

    findings = app.tab("Checks").page.locator(".st-key-findings")
    expect(findings).to_contain_text("Set T_0 to 1000. Set T_0 to 2000")
    app.click("Apply fix")
    expect(findings).to_contain_text("No warnings in")
