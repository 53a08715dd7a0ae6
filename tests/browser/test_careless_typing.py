"""Lists, tables and epochs as a careless user types them, in Chromium."""

import pytest
from playwright.sync_api import expect

from lrviz.formats import read
from lrviz.libraries.torch.constructors import TORCH
from lrviz.model.metric import PRESETS
from tests.support.designs import workspace

RUN = {"epochs": 200, "steps_per_epoch": 2}


def saved(app, index=0):
    return list(read(app.page.url).timelines.values())[index]


def test_lists_are_read_or_asked_about(visit):
    drops = {"name": "a", "peak_lr": 1, "phases": [{"shape": "steps", "milestones": [9, "50%"]}]}
    call = {"call": f"{TORCH}.MultiStepLR", "args": {"milestones": [5], "gamma": 0.1}}
    app = visit().open(workspace(drops, {"name": "b", "lr": 1} | call, run=RUN))
    expect(app.field("Drops at")).to_have_value("9 steps, 50%")
    app.type("Drops at", "60, 120, 160 epochs")
    expect(app.sidebar).to_contain_text("Read as 3 values: 60 epochs · 120 epochs · 160 epochs")
    assert saved(app).phases[0].milestones == (120, 240, 320)

    app.type("Drops at", "80,120")
    expect(app.sidebar.get_by_role("alert")).to_contain_text("80 and 120, or 80120")
    assert saved(app).phases[0].milestones == (120, 240, 320)
    app.click("2 values: 80 · 120").type("Peak learning rate", "0,5")
    rates = app.agreed().curves()["a · torch"]
    assert [rates[79], rates[80], rates[120]] == pytest.approx([0.5, 0.05, 0.005])

    app.click("Sweep a number").choose("Number", "Warmup").type("Values", "112,250")
    app.click("2 values: 112 · 250").click("Keep 112")
    assert saved(app).warmup.length == 112

    app.page.locator(".st-key-select-1 button").click()
    app.settled().type("milestones", "[60, 120] epochs").type("gamma", "50%")
    expect(app.field("milestones")).to_have_value("120, 240")
    assert saved(app, 1).native.call.args == {"milestones": [120, 240], "gamma": 0.5}


def test_a_plateau_takes_the_typed_epoch_and_a_pasted_table(visit):
    app = visit().open(workspace(run={"steps": 100})).pick("torch · ReduceLROnPlateau")
    expect(app.sidebar).to_contain_text("An epoch is assumed to be 2 steps")
    app.click("Batch and data").type("Dataset size", "80").type("Batch size", "4")
    expect(app.sidebar).not_to_contain_text("assumed")
    expect(app.sidebar).to_contain_text("5 times, so with a patience of 8 the rate never changes")

    app.type("patience", "0").choose("Metric", "My own values")
    rows = (f"{epoch}\t2,5\t{loss}" for epoch, loss in enumerate(["0,9", "0,8", *["0,85"] * 4]))
    app.field("Metric values").fill("\n".join(["Epoch\tTrain loss\tVal loss", *rows]))
    app.field("Metric values").blur()
    app.settled().click("Val loss")
    app.choose("Metric", PRESETS["plateau"]).choose("Metric", "My own values").agreed()
    expect(app.sidebar).to_contain_text("Read 6 values. The run uses the first 5")
    expect(app.sidebar).not_to_contain_text("never changes")
    rates = app.curves()["ReduceLROnPlateau · torch"]
    assert [rates[59], rates[60], rates[80]] == [1, 0.5, 0.25]


def test_a_refused_file_is_in_the_forms_words(app):
    app.open_files(text="version: 1\nrun: {steps: 9}\nschedules: [{name: a, peak_lr: fast}]")
    expect(app.dialog).to_contain_text('Schedule 1: Peak learning rate (peak_lr) is "fast"')
    expect(app.dialog.get_by_role("alert")).not_to_contain_text("schedules[0]")
