"""Catching mistakes in Chromium: a warning and its fix, a resume, and a log that went wrong."""

import math

import pytest
from playwright.sync_api import expect

from lrviz.formats import read
from tests.support.designs import native

NAME = "<b>a</b> :red[x]"
OWN = f"{NAME} · torch".replace("<", "&lt;").replace(">", "&gt;")


def cosine(step, length):
    return 0.1 * (1 + math.cos(math.pi * step / length)) / 2


def test_a_mistake_is_fixed_its_resume_simulated_and_its_log_explained(visit):
    """One visit, since loading the page takes longer than any of its parts."""
    call, keys = "torch.optim.lr_scheduler.CosineAnnealingLR", {"name": NAME}
    mistake = native(call, {"steps": 1000, "steps_per_epoch": 100}, 0.1, T_max=600, keys=keys)
    app = visit().open(mistake)
    fix_the_warning(app)
    simulate_a_resume(app)
    explain_a_log(app)


def fix_the_warning(app):
    checks = app.page.get_by_role("tab", name="Checks")
    expect(checks).to_have_text("Checks (1)")
    assert app.marks()["rises-after-end"] == pytest.approx(600, abs=1)
    app.page.get_by_role("button", name="Export").click()
    expect(app.dialog).to_contain_text("1 open warning")
    app.dialog.get_by_label("Close").click()

    address = app.page.url
    curves = app.tab("Checks").click("Preview").curves()
    [preview] = [rates for name, rates in curves.items() if name.startswith("With the fix")]
    assert preview[800] == pytest.approx(cosine(800, 1000))
    assert (curves[OWN][800], app.page.url) == (pytest.approx(cosine(800, 600)), address)
    expect(app.chart).to_be_in_viewport(ratio=0.99)

    assert app.click("Apply fix").curves()[OWN] == preview
    expect(checks).to_have_text("Checks")
    expect(checks).to_have_attribute("aria-selected", "true")
    assert "rises-after-end" not in app.marks()
    assert f"No warnings in {NAME}" in app.page.locator(".st-key-findings").inner_text().replace(
        "\u2060", ""
    )

    app.page.get_by_role("button", name="Undo the fix").click()
    expect(checks).to_have_text("Checks (1)")
    expect(checks).to_have_attribute("aria-selected", "true")
    assert read(app.settled().page.url).schedules[0].args["T_max"] == 600


def simulate_a_resume(app):
    curves = app.tab("Resume").type("Resume at", "3 epochs").curves()
    assert min(curves["Both states, right order"]) == 300
    assert curves["Both states, right order"][400] == pytest.approx(cosine(400, 600))
    assert curves["Without the optimizer's state"][300] == pytest.approx(0.1)
    outcomes = app.page.locator(".st-key-outcomes")
    expect(outcomes).to_contain_text("Continues at 0.1 instead of 0.05")
    expect(outcomes).to_contain_text("scheduler.load_state_dict")


def explain_a_log(app):
    rows = [f"{step},{cosine(step // 100, 600)!r}" for step in range(0, 1000, 20)]
    curves = app.tab("Compare").open_files(text="\n".join(["step,lr", *rows])).curves()
    expect(app.page.locator(".st-key-cause")).to_contain_text("Stepped once an epoch")
    assert curves["Stepped once an epoch"][999] == pytest.approx(cosine(9, 600))
    assert "Both states, right order" not in curves
