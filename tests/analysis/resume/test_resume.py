import copy

import numpy as np
import pytest

from lrviz.analysis.resume.extension import extensions
from lrviz.analysis.resume.scenarios import correct_code, outcome, scenarios
from lrviz.engine.job import Request
from lrviz.engine.tracer import trace_all
from lrviz.libraries.registry import LIBRARIES, home_of
from lrviz.model.errors import InputError
from lrviz.model.workspace import Workspace
from tests.support import real
from tests.support.real import jax, keras, torch


def torch_call(name, **args):
    return {"call": f"torch.optim.lr_scheduler.{name}", "args": args}


WARMUP = torch_call("LinearLR", start_factor=0.01, total_iters=10)
COSINE = torch_call("CosineAnnealingLR", T_max=90)
SEQUENTIAL = {"lr": 0.1} | torch_call("SequentialLR", schedulers=[WARMUP, COSINE], milestones=[10])
DESIGN = {"peak_lr": 0.1, "warmup": {"length": 10}, "phases": [{"shape": "cosine"}]}
LINEAR = {
    "lr": 0.1,
    "call": "transformers.get_linear_schedule_with_warmup",
    "args": {"num_warmup_steps": 10, "num_training_steps": 100},
}


def workspace_of(schedule, **run):
    schedules = [{"name": "plan"} | schedule]
    return Workspace.from_data({"version": 1, "run": {"steps": 100} | run, "schedules": schedules})


def simulated(workspace, step, backend=None):
    timeline = workspace.timeline()
    backend = LIBRARIES[backend] if backend else home_of(timeline)
    ways = scenarios(timeline, backend, step)
    original, *curves = trace_all([Request.of(timeline, backend), *(way.request for way in ways)])
    assert [way.key for way in ways if way.is_right] == ["right"]
    return original, {way.key: curve for way, curve in zip(ways, curves, strict=True)}


def real_resume(build, way, step, epoch=1, batches=1, metrics=None, total=100, rebuild=None):
    optimizer = real.sgd(0.1)
    scheduler, rates, taken = build(optimizer), [], 0
    for update in range(total):
        if update == step:
            saved = copy.deepcopy((optimizer.state_dict(), scheduler.state_dict()))
            optimizer = real.sgd(0.1)
            if way == "last-epoch":
                optimizer.load_state_dict(saved[0])
                scheduler = build(optimizer, last_epoch=taken - 1)
            elif way == "wrong-order":
                optimizer.load_state_dict(saved[0])
                scheduler = build(optimizer)
                scheduler.load_state_dict(saved[1])
            else:
                scheduler = (rebuild or build)(optimizer)
                if way != "no-optimizer":
                    optimizer.load_state_dict(saved[0])
                if way != "no-scheduler":
                    scheduler.load_state_dict(saved[1])
        for batch in range(batches):
            if batch == batches - 1:
                rates.append(optimizer.param_groups[0]["lr"])
                optimizer.step()
            if (update + 1) % epoch == 0:
                scheduler.step(*([metrics[taken]] if metrics else []))
                taken += 1
    return rates


def builder(schedule):
    def build(optimizer, last_epoch=None):
        key = "last_batch_iteration" if "deepspeed" in schedule["call"] else "last_epoch"
        args = schedule["args"] | ({} if last_epoch is None else {key: last_epoch})
        return real.construct({"call": schedule["call"], "args": args}, optimizer=optimizer)

    return build


def test_the_wrong_order_goes_on_at_the_first_rate_of_the_warmup():
    original, curves = simulated(workspace_of(SEQUENTIAL), 50)
    assert curves["right"].lr[50] == pytest.approx(0.0587, abs=5e-5)
    assert curves["wrong-order"].lr[50] == pytest.approx(0.001)
    assert outcome(original, curves["right"], 50) == "Same curve"
    assert outcome(original, curves["wrong-order"], 50) == (
        "Continues at 1e-3 instead of 0.0587, and differs by up to 58% of the peak"
    )
    assert outcome(original, curves["no-scheduler"], 50).endswith(
        "and reaches 5.29 where the peak is 0.1"
    )


METRICS = [3.0, 2.0] + [1.0] * 98
PLATEAU = {"lr": 0.1, "metric": METRICS} | torch_call("ReduceLROnPlateau", patience=20)
DEEPSPEED = {
    "lr": 0.1,
    "call": "deepspeed.WarmupCosineLR",
    "args": {"total_num_steps": 100, "warmup_num_steps": 10},
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("schedule", "run", "loop"),
    [
        (SEQUENTIAL, {}, {}),
        (SEQUENTIAL | {"step_every": "epoch"}, {"steps_per_epoch": 3}, {"epoch": 3}),
        (SEQUENTIAL | {"step_every": "batch"}, {"accumulation": 3}, {"batches": 3}),
        (PLATEAU, {}, {"metrics": METRICS}),
        (LINEAR, {}, {}),
        (DEEPSPEED, {}, {}),
    ],
)
def test_each_way_gives_what_a_real_loop_gives(schedule, run, loop):
    _, curves = simulated(workspace_of(schedule, **run), 50)
    assert len(curves) == (4 if "metric" in schedule else 5)
    for way, curve in curves.items():
        assert curve.error is None
        assert curve.lr.tolist() == real_resume(builder(schedule), way, 50, **loop), way


def test_get_scheduler_is_resumed_through_the_function_that_it_stands_for():
    original, curves = simulated(workspace_of(DESIGN), 50, "transformers")
    assert outcome(original, curves["last-epoch"], 50) == "Same curve"
    assert outcome(original, curves["wrong-order"], 50) == (
        "Continues at 0 instead of 0.0587 for one update, then is back on the curve"
    )


def with_correct_code(workspace, backend):
    code = real.exported(workspace, backend)
    exec(correct_code(workspace.timeline(), LIBRARIES[backend]), code)
    return code


def test_the_code_for_torch_resumes_on_the_curve(tmp_path):
    workspace = workspace_of(SEQUENTIAL)
    code, model = with_correct_code(workspace, "torch"), torch.nn.Linear(1, 1)
    optimizer = code["build_optimizer"](model)
    scheduler = code["build_scheduler"](optimizer)
    rates = real.torch_loop(optimizer, scheduler, 50)
    code["save_checkpoint"](tmp_path / "a.pt", model, optimizer, scheduler)
    rates += real.torch_loop(*code["resume"](tmp_path / "a.pt", torch.nn.Linear(1, 1)), 50)
    assert rates == simulated(workspace, 50)[0].lr.tolist()


def keras_model():
    return keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False)])


def test_keras_goes_on_only_with_its_iteration_count(tmp_path):
    workspace, path = workspace_of(DESIGN), str(tmp_path / "a.weights.h5")
    code, saved, resumed = with_correct_code(workspace, "keras"), keras_model(), keras_model()

    def train(model):
        rates = []
        for _ in range(4):
            rates.append(float(model.optimizer.learning_rate))
            model.optimizer.apply([np.ones((1, 1), "float32")], model.trainable_variables)
        return rates

    saved.compile(code["build_optimizer"](saved), "mse")
    before = train(saved)
    code["save_checkpoint"](path, saved)
    code["resume"](path, resumed, "mse")
    original, curves = simulated(workspace, 4, "keras")
    assert curves["right"].lr[:8] == pytest.approx(before + train(resumed))
    assert curves["right"].lr.tolist() == original.lr.tolist()
    assert curves["no-optimizer"].lr[:8] == pytest.approx(before + before)


def test_a_keras_callback_needs_both_the_optimizer_and_initial_epoch(tmp_path):
    function = {"function": "lambda epoch, lr: lr / (epoch + 2)"}
    call = {"call": "keras.callbacks.LearningRateScheduler", "args": {"schedule": function}}
    workspace = workspace_of({"lr": 0.1} | call, steps=8, steps_per_epoch=2)
    code, path = with_correct_code(workspace, "keras"), str(tmp_path / "a.weights.h5")
    x = np.zeros((2, 1))
    options = {"batch_size": 1, "verbose": 0}
    saved, resumed = keras_model(), keras_model()
    saved.compile(code["build_optimizer"](saved), "mse")
    history = saved.fit(x, x, epochs=2, callbacks=[code["build_callback"]()], **options).history
    code["save_checkpoint"](path, saved)
    code["resume"](path, resumed, "mse")
    rest = code["fit_the_rest"](resumed, 2, 4, x, x, **options).history

    _, curves = simulated(workspace, 4)
    rates = history["learning_rate"] + rest["learning_rate"]
    assert curves["right"].lr == pytest.approx(np.repeat(rates, 2))
    assert curves["no-initial-epoch"].lr[4::2] == pytest.approx([rates[1] / 2, rates[1] / 6])
    assert curves["no-optimizer"].lr[4::2] == pytest.approx([0.1 / 4, 0.1 / 20])


def test_optax_goes_on_only_with_its_count(tmp_path):
    workspace = workspace_of(DESIGN | {"optimizer": {"name": "sgd"}})
    code, params = with_correct_code(workspace, "optax"), {"w": jax.numpy.ones(1)}

    def train(optimizer, params, state):
        rates = []
        for _ in range(4):
            updates, state = optimizer.update(params, state, params)
            rates.append(-float(updates["w"][0]))
        return rates, state

    optimizer = code["build_optimizer"]()
    before, state = train(optimizer, params, optimizer.init(params))
    code["save_checkpoint"](tmp_path / "a.npz", params, state)
    after, _ = train(*code["resume"](tmp_path / "a.npz", params))
    _, curves = simulated(workspace, 4, "optax")
    assert curves["right"].lr[:8] == pytest.approx(before + after, abs=1e-7)
    assert curves["no-optimizer"].lr[:8] == pytest.approx(before + before, abs=1e-7)


def test_a_step_or_total_out_of_range_is_refused():
    workspace, backend = workspace_of(DESIGN), LIBRARIES["torch"]
    with pytest.raises(InputError, match="from 1 to 99"):
        scenarios(workspace.timeline(), backend, 100)
    with pytest.raises(InputError, match="more than the run's 100"):
        extensions(workspace, "plan", backend, 50, 100)


def test_a_long_run_is_simulated_at_few_steps_and_judged_alike():
    total, step = 3_000_000, 1_234_567
    workspace = workspace_of(DESIGN, steps=total)
    original, curves = simulated(workspace, step, "optax")
    assert all(len(curve.lr) < 25_000 for curve in curves.values())
    assert outcome(original, curves["right"], step) == "Same curve"
    assert outcome(original, curves["no-optimizer"], step).startswith("Continues at 0 ")
    [longer] = extensions(workspace, "plan", LIBRARIES["optax"], step, 2 * total)
    [curve] = trace_all([longer.request])
    assert len(curve.lr) < 25_000
    assert longer.summary(original, curve).startswith("At step 1,234,567 the rate jumps")
