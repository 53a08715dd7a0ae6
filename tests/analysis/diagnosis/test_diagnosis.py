import copy
import json

import numpy as np
import pytest

from lrviz.analysis import diagnosis
from lrviz.cli import main
from lrviz.engine.job import Request
from lrviz.engine.tracer import trace_all
from lrviz.formats import read
from lrviz.libraries.registry import LIBRARIES
from lrviz.model.curve import Curve
from lrviz.model.log import column_of
from lrviz.model.workspace import Workspace
from tests.support import real
from tests.support.real import keras, torch

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TOTAL, WARMUP = 600, 60
DESIGN = {
    "peak_lr": 0.1,
    "warmup": {"length": WARMUP, "start": "1%"},
    "phases": [{"shape": "cosine"}],
}
TRAINER = {
    "lr": 0.1,
    "call": "transformers.get_scheduler",
    "args": {"name": "cosine", "num_warmup_steps": WARMUP},
}
DROPS = {"lr": 0.1, "call": "torch.optim.lr_scheduler.StepLR", "args": {"step_size": 200}}
PLAIN = {"lr": 0.1, "call": "torch.optim.lr_scheduler.CosineAnnealingLR", "args": {"T_max": TOTAL}}
schedulers = torch.optim.lr_scheduler


def sequential(optimizer, total=TOTAL, warmup=WARMUP, **options):
    members = [
        schedulers.LinearLR(optimizer, 0.01, total_iters=warmup),
        schedulers.CosineAnnealingLR(optimizer, total - warmup),
    ]
    return schedulers.SequentialLR(optimizer, members, [warmup], **options)


def trainer(optimizer, total=TOTAL):
    args = TRAINER["args"] | {"num_training_steps": total}
    return real.construct(TRAINER | {"args": args}, optimizer=optimizer)


def native(schedule):
    return lambda optimizer: real.construct(schedule, optimizer=optimizer)


def trained(build=sequential, epoch=1, batches=1, devices=1, overflows=(), resume=None, at=333):
    optimizer = real.sgd(0.1)
    scheduler, rates = build(optimizer), []
    for batch in range(TOTAL * batches):
        if resume and batch == at:
            saved = copy.deepcopy((optimizer.state_dict(), scheduler.state_dict()))
            optimizer = real.sgd(0.1)
            if resume in ("wrong-order", "last-epoch"):
                optimizer.load_state_dict(saved[0])
            scheduler = build(
                optimizer, **({"last_epoch": at - 1} if resume == "last-epoch" else {})
            )
            if resume == "no-scheduler":
                optimizer.load_state_dict(saved[0])
            elif resume != "last-epoch":
                scheduler.load_state_dict(saved[1])
        if batch % batches == batches - 1:
            rates.append(optimizer.param_groups[0]["lr"])
            if batch in overflows:
                continue
            optimizer.step()
        for _ in range(devices * ((batch + 1) % epoch == 0)):
            scheduler.step()
    return np.array(rates)


def opened(plan, rates, every=1, run=None):
    steps = np.arange(every - 1, len(rates), every)
    log = {"name": "log", "log": {"steps": column_of(steps), "lr": column_of(rates[steps])}}
    run = {"steps": TOTAL} | (run or {})
    return Workspace.from_data(
        {"version": 1, "run": run, "schedules": [{"name": "plan"} | plan, log]}
    )


def named(*args, **options):
    workspace = opened(*args, **options)
    return diagnosis.explained(workspace.timeline("log"), workspace.timeline("plan"))


PER_EPOCH = PLAIN | {"step_every": "epoch", "args": {"T_max": 20}}
CAUSES = [
    ("per-epoch", "every 25 updates", DESIGN, {}, {"epoch": 25}),
    ("per-epoch", "every 25 updates", DESIGN, {"steps_per_epoch": 25}, {"epoch": 25}),
    (
        "per-batch",
        "once an epoch",
        PER_EPOCH,
        {"steps_per_epoch": 30},
        {"build": native(PER_EPOCH)},
    ),
    ("per-batch", "all 3 accumulated", DESIGN, {}, {"batches": 3}),
    ("per-device", "on 4 devices", DESIGN, {}, {"devices": 4}),
    ("per-device", "on 2 devices", TRAINER, {"devices": 2}, {"build": trainer, "devices": 2}),
    ("accumulation", "total of 2,400", DESIGN, {}, {"build": lambda o: sequential(o, 2400)}),
    ("accumulation", "total of 2,400", DESIGN, {}, {"build": lambda o: sequential(o, 2400, 240)}),
    ("accumulation", "total of 300", TRAINER, {}, {"build": lambda o: trainer(o, 300)}),
    ("accumulation", "every 4 updates", DESIGN, {"accumulation": 4}, {"epoch": 4}),
    ("skipped-updates", "missed 4 steps", DESIGN, {}, {"overflows": (0, 1, 2, 400)}),
    ("resume-wrong-order", "step 333", DESIGN, {}, {"resume": "wrong-order"}),
    ("resume-no-scheduler", "step 333", DESIGN, {}, {"resume": "no-scheduler"}),
    ("resume-last-epoch", "step 333", DESIGN, {}, {"resume": "last-epoch"}),
    ("resume-no-scheduler", "step 333", TRAINER, {}, {"build": trainer, "resume": "no-scheduler"}),
    (
        "resume-no-scheduler",
        "step 333",
        PLAIN,
        {},
        {"build": native(PLAIN), "resume": "no-scheduler"},
    ),
    (
        "resume-no-optimizer",
        "step 333",
        PLAIN,
        {},
        {"build": native(PLAIN), "resume": "no-optimizer"},
    ),
    (
        "resume-no-scheduler",
        "step 150",
        DROPS,
        {},
        {"build": native(DROPS), "resume": "no-scheduler", "at": 150},
    ),
]


@pytest.mark.parametrize(("key", "words", "plan", "run", "fault"), CAUSES)
def test_the_cause_of_a_real_loop_is_named_from_a_dense_or_a_sparse_log(
    key, words, plan, run, fault
):
    rates = trained(**fault)
    for every in (1, 20):
        cause = named(plan, rates, every, run)
        assert cause, every
        assert cause.key == key
        assert words in cause.explanation


def test_causes_that_give_the_same_curve_are_both_named():
    cause = named(DESIGN, trained(resume="no-optimizer"))
    assert cause.label == "Resumed in the wrong order"
    assert "without the optimizer's state" in cause.explanation


def test_a_slightly_longer_decay_of_a_long_run_is_not_taken_for_skipped_updates():
    total = 2_000_000
    plan = {"peak_lr": 0.1, "phases": [{"shape": "linear"}]}
    planned, logged = (0.1 * (1 - np.arange(total) / end) for end in (total, total + 1000))
    log, plan = map(opened(plan, logged, 100, {"steps": total}).timeline, ("log", "plan"))
    candidates = diagnosis.candidates(log, plan, LIBRARIES["torch"], Curve(planned))
    assert "skipped-updates" not in [cause.key for cause in candidates]


def test_a_log_with_rounded_rates_is_explained():
    rates = np.array([float(f"{rate:.2e}") for rate in trained(devices=2)])
    assert named(DESIGN, rates, 10).key == "per-device"


def test_a_keras_run_that_lost_its_count_is_explained():
    rates, weight = [], keras.Variable(0.0)
    for updates in (23, 17):
        optimizer = keras.optimizers.SGD(keras.optimizers.schedules.CosineDecay(0.1, 40))
        for _ in range(updates):
            rates.append(float(optimizer.learning_rate))
            optimizer.apply([weight.value], [weight])
    plan = {"peak_lr": 0.1, "phases": [{"shape": "cosine"}]}
    log, plan = map(opened(plan, np.array(rates), 5, {"steps": 40}).timeline, ("log", "plan"))
    [curve] = trace_all([Request.of(plan, LIBRARIES["keras"])])
    candidates = diagnosis.candidates(log, plan, LIBRARIES["keras"], curve)
    curves = trace_all([cause.request for cause in candidates])
    cause = diagnosis.explain(log, list(zip(candidates, curves, strict=True)))
    assert "near step 23 without the optimizer's count" in cause.explanation


@pytest.mark.parametrize("every", [1, 20])
def test_nothing_is_named_for_an_unrelated_log_or_a_faithful_one(every):
    right = trained()
    unrelated = [
        trained(native(DROPS)),
        trained(lambda optimizer: sequential(optimizer, TOTAL + 7)),
        trained(lambda optimizer: sequential(optimizer, warmup=WARMUP + 10)),
        right / 2,
        np.append(right[0], right[:-1]),  # a logger that counts from 1
    ]
    for rates in (right, *unrelated):
        assert named(DESIGN, rates, every) is None


def test_the_command_line_prints_the_explanation(tmp_path, capsys):
    path = tmp_path / "both.json"
    path.write_text(json.dumps(opened(DESIGN, trained(devices=4), 20).to_data()))
    assert main(["compare", str(path)]) == 1
    assert "as Accelerate does on 4 devices" in capsys.readouterr().out


ROWS = np.arange(60)


@pytest.mark.parametrize(
    ("counted", "updates", "run", "words"),
    [
        (ROWS, 10 * ROWS + 9, {}, "once every 10 updates"),
        (ROWS + 1, 10 * ROWS, {}, "once every 10 updates"),
        (ROWS, 10 * ROWS, {"devices": 10}, "once every 10 updates"),
        (ROWS[:30], 7 * ROWS[:30] + 6, {}, "once every 7 updates"),
        (2 * ROWS, 10 * ROWS, {}, "once every 5 updates"),
        (ROWS[:9], 50 * ROWS[:9], {"steps_per_epoch": 50}, "counts epochs"),
        (40 * ROWS, 10 * ROWS, {"accumulation": 4}, "counts batches"),
        (40 * ROWS, 10 * ROWS, {}, "counts 4 batches or samples to an update"),
        (10 * ROWS + 10, 10 * ROWS + 9, {}, "counts from 1"),
        (50 * ROWS[1:12], 50 * ROWS[:11], {}, "one row (50 steps) earlier"),
    ],
)
def test_a_healthy_log_that_counts_otherwise_gets_that_diagnosis_alone(
    counted, updates, run, words, tmp_path, capsys
):
    data = opened(DESIGN, rates := trained(), run=run).to_data()
    data["schedules"][1]["log"] = {"steps": column_of(counted), "lr": column_of(rates[updates])}
    (path := tmp_path / "both.json").write_text(json.dumps(data))
    assert main(["compare", str(path)]) == 1
    [line] = capsys.readouterr().out.splitlines()
    assert words in line


@pytest.mark.parametrize(("every", "run"), [(10, {}), (1, {"devices": 4})])
def test_an_unfinished_run_that_is_too_fast_is_not_put_down_to_its_logger(every, run):
    cause = named(DESIGN, trained(devices=4)[:120], every, run)
    assert cause.key == "per-device"
    assert ("set the log's counts to 4" in cause.explanation) == (every == 1)


def test_a_trainer_that_logs_every_step_is_not_taken_to_count_its_rows():
    rates = trained(devices=4)[:120].tolist()
    rows = [{"step": n, "epoch": 0, "learning_rate": lr} for n, lr in enumerate(rates, 1)]
    state = {"best_global_step": None, "global_step": 120, "max_steps": TOTAL, "log_history": rows}
    log, plan = read(json.dumps(state)).timeline(), opened(DESIGN, trained()).timeline("plan")
    cause = diagnosis.explained(log, plan)
    assert (cause.key, "counts" in cause.explanation) == ("per-device", False)


def test_a_long_run_is_replayed_at_its_logged_steps_alone():
    total, step = 1_500_000, 1_200_000
    plan = {"peak_lr": 0.1, "phases": [{"shape": "linear"}]}
    planned = 0.1 * (1 - np.arange(total) / total)
    logged = np.append(planned[:step], planned[: total - step])
    log, plan = map(opened(plan, logged, 50, {"steps": total}).timeline, ("log", "plan"))
    candidates = diagnosis.candidates(log, plan, LIBRARIES["optax"], Curve(planned))
    curves = trace_all([cause.request for cause in candidates])
    assert max(len(curve.lr) for curve in curves) <= 20_000
    cause = diagnosis.explain(log, list(zip(candidates, curves, strict=True)))
    assert "near step 1,200,000 without the optimizer's count" in cause.explanation
    assert "of the log's 30,000 points" in cause.explanation
