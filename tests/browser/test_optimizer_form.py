"""A kept optimizer in the form, through edits, and into the export."""

from playwright.sync_api import expect

from tests.support.designs import workspace


def choose(app, name):
    """By typing, since the list is long and draws only the rows in view."""
    box = app.page.get_by_role("combobox", name="Optimizer")
    box.click()
    box.fill(name)
    app.page.get_by_role("option", name=name, exact=True).click()
    app.settled()


def test_a_kept_optimizer_survives_edits_and_a_third_partys_is_named(visit):
    optimizer = {"name": "torch.optim.RMSprop", "args": {"alpha": 0.9, "centered": True}}
    app = visit().open(workspace(peak_lr=0.01, optimizer=optimizer))
    app.click("Optimizer and groups", app.sidebar)
    arguments = app.field("Arguments")
    expect(arguments).to_have_value("alpha=0.9, centered=True")

    choose(app.type("Weight decay", "0.05"), "AdamW")
    expect(arguments).to_have_value("")
    choose(app, "torch.optim.RMSprop")
    expect(arguments).to_have_value("alpha=0.9, centered=True")

    app.type("Arguments", "alfa=0.8")
    expect(app.sidebar.get_by_test_id("stAlert")).to_contain_text('Did you mean "alpha"?')
    _, code = app.type("Arguments", "alpha: 0.8, centered").export("torch")
    for part in ("torch.optim.RMSprop(", "alpha=0.8", "centered=True", "WEIGHT_DECAY = 0.05"):
        assert part in code

    app.open(workspace(peak_lr=0.01, optimizer={"third_party": "Prodigy"}))
    app.click("Optimizer and groups", app.sidebar)
    expect(app.sidebar).to_contain_text("Prodigy is not kept")
    app.click("Use AdamW", app.sidebar)
    expect(app.sidebar).not_to_contain_text("Prodigy")
