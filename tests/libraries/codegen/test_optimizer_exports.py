"""Exported optimizers, built by the real frameworks."""

import inspect
import warnings
from operator import attrgetter

import jax
import keras
import numpy as np
import optax
import pytest
import torch
import transformers
from flax import nnx

from lrviz.analysis.ports import ported
from lrviz.formats import read
from lrviz.formats.configs.trainer import optimizer as trainer_optimizer
from lrviz.libraries.registry import LIBRARIES
from lrviz.model.optimizer_classes import CLASSES, OPTAX_CLIPS
from tests.support.code import WRITERS
from tests.support.designs import native, workspace

PACKAGES = {"torch": torch, "keras": keras, "optax": optax, "transformers": transformers}
START = np.array([[1.0, -2.0], [0.5, 3.0]], "float32")
GRADIENTS = [np.cos(START * step) / step**2 for step in range(1, 9)]
GROUP = {"name": "head", "match": ["head"], "lr_scale": 0.1}
OWN = [name for name in CLASSES if name.partition(".")[0] in PACKAGES]


def exported(framework, optimizer):
    code = {}
    exec(WRITERS[framework](workspace(peak_lr=0.05, optimizer=optimizer).timeline()), code)
    return code


def real(name):
    package, _, rest = name.partition(".")
    return attrgetter(rest)(PACKAGES[package])


def moved(framework, optimizer):
    """How far the updates move a weight, and what the export warned of."""
    code, weight = exported(framework, optimizer | {"no_decay": []}), START.copy()
    model = torch.nn.ParameterList([torch.nn.Parameter(torch.from_numpy(weight))])
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", UserWarning)
        built = code["build_optimizer"](*[model] * (framework == "torch"))
    if framework == "torch":
        for gradient in GRADIENTS:
            model[0].grad = torch.tensor(gradient)
            built.step()
    elif framework == "keras":
        variable = keras.Variable(weight)
        for gradient in GRADIENTS:
            built.apply([keras.ops.convert_to_tensor(gradient)], [variable])
        weight = variable.numpy()
    else:
        state, update = built.init(weight), jax.jit(built.update)
        for gradient in GRADIENTS:
            updates, state = update(gradient, state, weight)
            weight = weight + np.array(updates)
    return weight - START, [str(each.message) for each in said if each.category is UserWarning]


@pytest.mark.parametrize("name", OWN)
def test_the_listed_arguments_are_the_real_ones(name):
    listed = CLASSES[name]
    parameters = dict(inspect.signature(real(name)).parameters)
    shared = listed.defaults.keys() - listed.signature.keys()
    if listed.framework == "keras":
        shared |= {"loss_scale_factor", "gradient_accumulation_steps", "name", "kwargs"}
    assert [key for key in parameters if key not in {"params", *shared}] == list(listed.signature)
    for key, default in listed.signature.items():
        theirs = parameters[key].default
        if default is not ... and theirs is not inspect.Parameter.empty:
            assert default == (list(theirs) if isinstance(theirs, tuple) else theirs), key
    assert shared <= (OPTAX_CLIPS if listed.framework == "optax" else parameters).keys()


def test_all_of_torchs_and_kerass_optimizers_are_listed():
    wrappers = {"Optimizer", "LossScaleOptimizer", "MultiOptimizer"}
    for module in ("torch.optim", "keras.optimizers"):
        base, members = real(f"{module}.Optimizer"), inspect.getmembers(real(module))
        names = {
            name for name, each in members if isinstance(each, type) and issubclass(each, base)
        }
        assert {f"{module}.{name}" for name in names - wrappers} <= CLASSES.keys()


def test_an_export_builds_the_optimizer_as_it_came():
    args = {"alpha": 0.9, "momentum": 0.5, "centered": True}
    model = torch.nn.Linear(1, 1)
    built = exported("torch", {"name": "torch.optim.RMSprop", "args": args})["build_optimizer"](
        model
    )
    assert type(built) is torch.optim.RMSprop
    assert built.defaults == torch.optim.RMSprop(model.parameters(), 0.05, **args).defaults

    args = {"clipnorm": 1.0, "use_ema": True, "rho": 0.8}
    built = exported("keras", {"name": "keras.optimizers.RMSprop", "args": args})[
        "build_optimizer"
    ]()
    assert type(built) is keras.optimizers.RMSprop
    assert built.get_config().items() >= args.items()


@pytest.mark.parametrize(
    ("optimizer", "frameworks"),
    [
        ({"name": "torch.optim.RMSprop", "args": {"centered": True, "eps": 0.01}}, "torch optax"),
        ({"name": "keras.optimizers.RMSprop", "args": {"momentum": 0.5, "epsilon": 0.01}},
         "keras optax"),
        ({"name": "torch.optim.Adadelta", "args": {"eps": 0.01}}, "torch keras optax"),
        ({"name": "keras.optimizers.Adagrad", "args": {"epsilon": 0.1}}, "keras optax"),
        ({"name": "optax.adamax", "args": {"b1": 0.7}}, "optax torch keras"),
        ({"name": "optax.lion", "weight_decay": 0.3}, "optax keras"),
        ({"name": "keras.optimizers.Nadam"}, "keras torch"),
        ({"name": "torch.optim.RAdam", "args": {"betas": [0.8, 0.9]}}, "torch optax"),
        ({"args": {"amsgrad": True}, "betas": [0.9, 0.5]}, "torch keras"),
        ({"name": "sgd", "momentum": 0.9, "args": {"nesterov": True}}, "torch keras optax"),
        ({"name": "sgd", "args": {"global_clipnorm": 0.1}}, "keras optax"),
        ({"name": "sgd", "args": {"clipvalue": 0.1}}, "keras optax"),
    ],
)  # fmt: skip
def test_a_counterpart_makes_the_same_updates(optimizer, frameworks):
    (first, _), *others = (moved(each, optimizer) for each in frameworks.split())
    for move, said in others:
        np.testing.assert_allclose(move, first, rtol=1e-3, atol=1e-6)
        assert said == []


def test_a_stand_in_warns_when_it_is_built():
    _, said = moved("torch", {"name": "keras.optimizers.Ftrl"})
    assert said == ["torch has no counterpart of keras.optimizers.Ftrl: AdamW stands in."]


def trainers_optimizer(folder, model, optimizer):
    keys = trainer_optimizer.write(workspace(optimizer=optimizer).timeline().optimizer)
    arguments = transformers.TrainingArguments(folder, use_cpu=True, report_to=[], **keys)
    return transformers.Trainer(model, arguments).create_optimizer()


def test_a_trainer_builds_the_optimizer_from_its_arguments(tmp_path):
    args = {"alpha": 0.9, "momentum": 0.5, "centered": True}
    optimizer = {"name": "torch.optim.RMSprop", "args": args}
    built = trainers_optimizer(tmp_path, torch.nn.Linear(1, 1), optimizer)
    assert type(built) is torch.optim.RMSprop
    assert built.defaults.items() >= args.items()


def test_a_trainer_decays_the_norms_that_its_export_says(tmp_path):
    norms = torch.nn.BatchNorm1d(2), torch.nn.GroupNorm(1, 2), torch.nn.LayerNorm(2)
    built = trainers_optimizer(tmp_path, torch.nn.Sequential(*norms), {"weight_decay": 0.1})
    decayed = {
        id(p) for group in built.param_groups for p in group["params"] if group["weight_decay"]
    }
    assert [id(each.weight) in decayed for each in norms] == [True, True, False]


def test_the_optax_mask_and_groups_on_flax_nnx():
    rngs = nnx.Rngs(0)
    layers = nnx.Linear(1, 1, rngs=rngs), nnx.BatchNorm(1, rngs=rngs), nnx.Linear(1, 1, rngs=rngs)
    model = nnx.Sequential(*layers)
    ones = jax.tree.map(jax.numpy.ones_like, nnx.state(model, nnx.Param))
    nnx.update(model, ones)
    groups = [{"name": "first", "match": ["layers/0/kernel"], "lr_scale": 0.1}]
    code = exported("optax", {"weight_decay": 2.0, "groups": groups})
    optimizer = nnx.Optimizer(model, code["build_optimizer"](), wrt=nnx.Param)
    optimizer.update(model, jax.tree.map(jax.numpy.zeros_like, ones))
    weights = layers[0].kernel, layers[1].scale, layers[2].kernel, layers[2].bias
    assert [each[...].item() for each in weights] == pytest.approx([0.99, 1, 0.9, 1])


@pytest.mark.parametrize("framework", ["keras", "optax"])
def test_a_group_whose_curve_is_no_scale_of_the_main_one(framework):
    groups = {"optimizer": {"name": "sgd", "groups": [GROUP]}}
    cosine = "torch.optim.lr_scheduler.CosineAnnealingLR"
    each = native(cosine, {"steps": 6}, 0.5, T_max=6, eta_min=0.02, keys=groups)
    text, code = WRITERS[framework](ported(each.timeline(), LIBRARIES[framework])), {}
    exec(text, code)
    weights = {"body": np.zeros(1, "float32"), "head": np.zeros(1, "float32")}
    if framework == "keras":
        layers = (keras.layers.Dense(1, None, False, "zeros", name=name) for name in weights)
        model = keras.Sequential([keras.Input((1,)), *layers])
        optimizer = code["build_optimizer"](model)
        for _ in range(6):
            optimizer.apply([keras.ops.ones((1, 1))] * 2, model.trainable_variables)
        weights = dict(zip(weights, model.get_weights(), strict=True))
    else:
        optimizer = code["build_optimizer"]()
        state, ones = optimizer.init(weights), jax.tree.map(np.ones_like, weights)
        for _ in range(6):
            updates, state = optimizer.update(ones, state, weights)
            weights = optax.apply_updates(weights, updates)
    for name, peak in (("body", 0.5), ("head", 0.05)):
        rates = 0.02 + (peak - 0.02) * (1 + np.cos(np.pi * np.arange(6) / 6)) / 2
        assert -weights[name].item() == pytest.approx(rates.sum(), rel=1e-5)
    back = read(text)
    assert back.timeline().group_names == [None]
    assert "curve of their own" in back.schedules[0].meta["read"]["ignored"][0]
