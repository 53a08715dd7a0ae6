"""The frameworks' own optimizers: the arguments that each takes, and which are counterparts.

Their names are printed into code, so a workspace may hold only what is listed here.
"""

import ast
from dataclasses import dataclass
from typing import Any

from lrviz.model.fields import Data

# The arguments from the rate on, in order. `...` is an object, such as a dtype or a function.
# What all of a framework's classes take is in _SHARED. optax's rprop, sm3 and polyak_sgd are left
# out, as they take no schedule.
_SIGNATURES = """
torch.optim.Adadelta(lr=1.0, rho=0.9, eps=1e-6, weight_decay=0, foreach=None, capturable=False,
    maximize=False, differentiable=False)
torch.optim.Adafactor(lr=1e-2, beta2_decay=-0.8, eps=[None, 1e-3], d=1.0, weight_decay=0,
    foreach=None, maximize=False)
torch.optim.Adagrad(lr=1e-2, lr_decay=0, weight_decay=0, initial_accumulator_value=0, eps=1e-10,
    foreach=None, maximize=False, differentiable=False, fused=None)
torch.optim.Adam(lr=1e-3, betas=[0.9, 0.999], eps=1e-8, weight_decay=0, amsgrad=False,
    foreach=None, maximize=False, capturable=False, differentiable=False, fused=None,
    decoupled_weight_decay=False)
torch.optim.AdamW(lr=1e-3, betas=[0.9, 0.999], eps=1e-8, weight_decay=0.01, amsgrad=False,
    maximize=False, foreach=None, capturable=False, differentiable=False, fused=None)
torch.optim.Adamax(lr=2e-3, betas=[0.9, 0.999], eps=1e-8, weight_decay=0, foreach=None,
    maximize=False, differentiable=False, capturable=False)
torch.optim.ASGD(lr=1e-2, lambd=1e-4, alpha=0.75, t0=1e6, weight_decay=0, foreach=None,
    maximize=False, differentiable=False, capturable=False)
torch.optim.LBFGS(lr=1.0, max_iter=20, max_eval=None, tolerance_grad=1e-7, tolerance_change=1e-9,
    history_size=100, line_search_fn=None)
torch.optim.Muon(lr=1e-3, weight_decay=0.1, momentum=0.95, nesterov=True,
    ns_coefficients=[3.4445, -4.775, 2.0315], eps=1e-7, ns_steps=5, adjust_lr_fn=None)
torch.optim.NAdam(lr=2e-3, betas=[0.9, 0.999], eps=1e-8, weight_decay=0, momentum_decay=4e-3,
    decoupled_weight_decay=False, foreach=None, maximize=False, capturable=False,
    differentiable=False)
torch.optim.RAdam(lr=1e-3, betas=[0.9, 0.999], eps=1e-8, weight_decay=0,
    decoupled_weight_decay=False, foreach=None, maximize=False, capturable=False,
    differentiable=False)
torch.optim.RMSprop(lr=1e-2, alpha=0.99, eps=1e-8, weight_decay=0, momentum=0, centered=False,
    capturable=False, foreach=None, maximize=False, differentiable=False)
torch.optim.Rprop(lr=1e-2, etas=[0.5, 1.2], step_sizes=[1e-6, 50], capturable=False, foreach=None,
    maximize=False, differentiable=False)
torch.optim.SGD(lr=1e-3, momentum=0, dampening=0, weight_decay=0, nesterov=False, maximize=False,
    foreach=None, differentiable=False, fused=None)
torch.optim.SparseAdam(lr=1e-3, betas=[0.9, 0.999], eps=1e-8, maximize=False)
pytorch_optimizer.Lamb(lr=1e-3, betas=[0.9, 0.999], weight_decay=0, eps=1e-6)
transformers.Adafactor(lr=None, eps=[1e-30, 1e-3], clip_threshold=1.0, decay_rate=-0.8, beta1=None,
    weight_decay=0, scale_parameter=True, relative_step=True, warmup_init=False)

keras.optimizers.Adadelta(learning_rate=1e-3, rho=0.95, epsilon=1e-7, weight_decay=None)
keras.optimizers.Adafactor(learning_rate=1e-3, beta_2_decay=-0.8, epsilon_1=1e-30, epsilon_2=1e-3,
    clip_threshold=1.0, relative_step=True, weight_decay=None)
keras.optimizers.Adagrad(learning_rate=1e-3, initial_accumulator_value=0.1, epsilon=1e-7,
    weight_decay=None)
keras.optimizers.Adam(learning_rate=1e-3, beta_1=0.9, beta_2=0.999, epsilon=1e-7, amsgrad=False,
    weight_decay=None)
keras.optimizers.AdamW(learning_rate=1e-3, weight_decay=0.004, beta_1=0.9, beta_2=0.999,
    epsilon=1e-7, amsgrad=False)
keras.optimizers.Adamax(learning_rate=1e-3, beta_1=0.9, beta_2=0.999, epsilon=1e-7,
    weight_decay=None)
keras.optimizers.Ftrl(learning_rate=1e-3, learning_rate_power=-0.5, initial_accumulator_value=0.1,
    l1_regularization_strength=0, l2_regularization_strength=0,
    l2_shrinkage_regularization_strength=0, beta=0, weight_decay=None)
keras.optimizers.Lamb(learning_rate=1e-3, beta_1=0.9, beta_2=0.999, epsilon=1e-7, weight_decay=None)
keras.optimizers.Lion(learning_rate=1e-3, beta_1=0.9, beta_2=0.99, weight_decay=None)
keras.optimizers.Muon(learning_rate=1e-3, adam_beta_1=0.9, adam_beta_2=0.999,
    adam_weight_decay=0.004, epsilon=1e-7, weight_decay=0.004, exclude_layers=...,
    exclude_embeddings=True, muon_a=3.4445, muon_b=-4.775, muon_c=2.0315, adam_lr_ratio=1,
    momentum=0.95, ns_steps=5, nesterov=True, rms_rate=0.2)
keras.optimizers.Nadam(learning_rate=1e-3, beta_1=0.9, beta_2=0.999, epsilon=1e-7,
    weight_decay=None)
keras.optimizers.RMSprop(learning_rate=1e-3, rho=0.9, momentum=0, epsilon=1e-7, centered=False,
    weight_decay=None)
keras.optimizers.ScheduleFreeAdamW(learning_rate=2.5e-3, beta_1=0.9, beta_2=0.999, epsilon=1e-8,
    warmup_steps=0, weight_decay=None)
keras.optimizers.SGD(learning_rate=1e-2, momentum=0, nesterov=False, weight_decay=None)

optax.adabelief(learning_rate=None, b1=0.9, b2=0.999, eps=1e-16, eps_root=1e-16, weight_decay=None,
    weight_decay_mask=..., nesterov=False)
optax.adadelta(learning_rate=None, rho=0.9, eps=1e-6, weight_decay=0, weight_decay_mask=...)
optax.adafactor(learning_rate=None, min_dim_size_to_factor=128, decay_rate=0.8, decay_offset=0,
    multiply_by_parameter_scale=True, clipping_threshold=1.0, momentum=None, dtype_momentum=...,
    weight_decay_rate=None, eps=1e-30, factored=True, weight_decay_mask=...)
optax.adagrad(learning_rate=None, initial_accumulator_value=0.1, eps=1e-7)
optax.adam(learning_rate=None, b1=0.9, b2=0.999, eps=1e-8, eps_root=0, mu_dtype=..., nesterov=False)
optax.adamax(learning_rate=None, b1=0.9, b2=0.999, eps=1e-8)
optax.adamaxw(learning_rate=None, b1=0.9, b2=0.999, eps=1e-8, weight_decay=1e-4, mask=...)
optax.adamw(learning_rate=None, b1=0.9, b2=0.999, eps=1e-8, eps_root=0, mu_dtype=...,
    weight_decay=1e-4, mask=..., nesterov=False)
optax.adan(learning_rate=None, b1=0.98, b2=0.92, b3=0.99, eps=1e-8, eps_root=1e-8, weight_decay=0,
    mask=...)
optax.amsgrad(learning_rate=None, b1=0.9, b2=0.999, eps=1e-8, eps_root=0, mu_dtype=...,
    bias_correction_mu=True, bias_correction_nu=True)
optax.fromage(learning_rate=None, min_norm=1e-6)
optax.lamb(learning_rate=None, b1=0.9, b2=0.999, eps=1e-6, eps_root=0, weight_decay=0, mask=...)
optax.lars(learning_rate=None, weight_decay=0, weight_decay_mask=..., trust_coefficient=1e-3, eps=0,
    trust_ratio_mask=..., momentum=0.9, nesterov=False)
optax.lbfgs(learning_rate=None, memory_size=10, scale_init_precond=True, linesearch=...)
optax.lion(learning_rate=None, b1=0.9, b2=0.99, mu_dtype=..., weight_decay=1e-3, mask=...)
optax.nadam(learning_rate=None, b1=0.9, b2=0.999, eps=1e-8, eps_root=0, mu_dtype=..., nesterov=True)
optax.nadamw(learning_rate=None, b1=0.9, b2=0.999, eps=1e-8, eps_root=0, mu_dtype=...,
    weight_decay=1e-4, mask=..., nesterov=True)
optax.noisy_sgd(learning_rate=None, eta=0.01, gamma=0.55, key=None, seed=None)
optax.novograd(learning_rate=None, b1=0.9, b2=0.25, eps=1e-6, eps_root=0, weight_decay=0)
optax.optimistic_adam_v2(learning_rate=None, alpha=1.0, beta=1.0, b1=0.9, b2=0.999, eps=1e-8,
    eps_root=0, mu_dtype=..., nesterov=True)
optax.optimistic_gradient_descent(learning_rate=None, alpha=1.0, beta=1.0)
optax.radam(learning_rate=None, b1=0.9, b2=0.999, eps=1e-8, eps_root=0, threshold=5.0,
    nesterov=False)
optax.rmsprop(learning_rate=None, decay=0.9, eps=1e-8, initial_scale=0, eps_in_sqrt=True,
    centered=False, momentum=None, nesterov=False, bias_correction=False)
optax.sgd(learning_rate=None, momentum=None, nesterov=False, accumulator_dtype=...)
optax.sign_sgd(learning_rate=None)
optax.signum(learning_rate=None, beta=0.9, accumulator_dtype=...)
optax.yogi(learning_rate=None, b1=0.9, b2=0.999, eps=1e-3)
"""

# optax clips in a transformation that is chained before the optimizer.
OPTAX_CLIPS = {"global_clipnorm": "optax.clip_by_global_norm", "clipvalue": "optax.clip"}
_SHARED: dict[str, Data] = {
    "torch": {},
    "keras": dict.fromkeys(("clipnorm", *OPTAX_CLIPS))
    | {"use_ema": False, "ema_momentum": 0.99, "ema_overwrite_frequency": None},
    "optax": dict.fromkeys(OPTAX_CLIPS),
}
# These choose how torch computes an update, and not which.
SPEED_FLAGS = ("foreach", "fused", "capturable", "differentiable")

# Classes of one family make the same updates, given the same settings.
_FAMILIES = {
    "AdamW": "torch.optim.AdamW keras.optimizers.AdamW optax.adamw",
    "Adam": "torch.optim.Adam keras.optimizers.Adam optax.adam",
    "SGD": "torch.optim.SGD keras.optimizers.SGD optax.sgd",
    "LAMB": "pytorch_optimizer.Lamb keras.optimizers.Lamb optax.lamb",
    "Adadelta": "torch.optim.Adadelta keras.optimizers.Adadelta optax.adadelta",
    "Adagrad": "torch.optim.Adagrad keras.optimizers.Adagrad optax.adagrad",
    "Adamax": "torch.optim.Adamax keras.optimizers.Adamax optax.adamax",
    "Lion": "keras.optimizers.Lion optax.lion",
    "NAdam": "torch.optim.NAdam keras.optimizers.Nadam",
    "RAdam": "torch.optim.RAdam optax.radam",
    "RMSprop": "torch.optim.RMSprop keras.optimizers.RMSprop optax.rmsprop",
}
# The settings that a class has no argument for, where a counterpart has or differs.
_FIXED: dict[str, Data] = {
    "torch.optim.Adagrad": {"eps_in_sqrt": False},
    "torch.optim.RAdam": {"threshold": 5.0},
    "torch.optim.RMSprop": {"eps_in_sqrt": False},
    "keras.optimizers.Adagrad": {"eps_in_sqrt": True},
    "keras.optimizers.Nadam": {"momentum_decay": 1.0},
    "keras.optimizers.RMSprop": {"eps_in_sqrt": True},
    "optax.adagrad": {"eps_in_sqrt": True},
}
_SETTINGS = {"eps": "epsilon", "b1": "beta_1", "b2": "beta_2"}
_RMSPROP_SETTINGS = _SETTINGS | dict.fromkeys(("alpha", "rho", "decay"), "alpha or rho")


@dataclass(frozen=True, eq=False)
class OptimizerClass:
    """One optimizer of a framework, with its arguments' defaults."""

    name: str
    framework: str
    family: str  # its own name, if it has no counterpart
    signature: Data

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def default_rate(self) -> float | None:
        rate: float | None = next(iter(self.signature.values()))
        return rate

    @property
    def decay_key(self) -> str | None:
        return next((k for k in ("weight_decay", "weight_decay_rate") if k in self.signature), None)

    @property
    def mask_key(self) -> str | None:
        return next((k for k in ("mask", "weight_decay_mask") if k in self.signature), None)

    @property
    def default_decay(self) -> float:
        return float(self.signature.get(self.decay_key or "") or 0)

    @property
    def defaults(self) -> Data:
        """Of its plain arguments, other than the rate and the weight decay."""
        own = list(self.signature.items())[1:]
        plain = {key: value for key, value in own if value is not ... and key != self.decay_key}
        return plain | _SHARED[self.framework]

    def settings(self, args: Data) -> Data:
        """All that these arguments make it do, under the names that its counterparts share."""
        settings: Data = {}
        for key, value in (self.defaults | args).items():
            if key == "betas":
                settings |= {"beta_1": value[0], "beta_2": value[1]}
            else:
                settings[self._setting(key)] = value or 0 if key == "momentum" else value
        return settings | _FIXED.get(self.name, {})

    def arguments(self, settings: Data) -> Data:
        """Its arguments for those of the settings that it has one for."""
        if "beta_2" in settings:
            settings = settings | {"betas": [settings["beta_1"], settings["beta_2"]]}
        names = {key: self._setting(key) for key in self.defaults}
        return {key: settings[name] for key, name in names.items() if name in settings}

    def _setting(self, key: str) -> str:
        return (_RMSPROP_SETTINGS if self.family == "RMSprop" else _SETTINGS).get(key, key)


def _parsed(call: Any) -> OptimizerClass:
    name = ast.unparse(call.func)
    package = name.partition(".")[0]
    return OptimizerClass(
        name,
        package if package in _SHARED else "torch",
        next((family for family, names in _FAMILIES.items() if name in names.split()), name),
        {each.arg: ast.literal_eval(each.value) for each in call.keywords},
    )


_CALLS = (node.value for node in ast.parse(_SIGNATURES).body if isinstance(node, ast.Expr))
CLASSES = {each.name: each for each in map(_parsed, _CALLS)}


def members_of(family: str) -> dict[str, OptimizerClass]:
    """By framework."""
    return {each.framework: each for each in CLASSES.values() if each.family == family}


def class_named(framework: str, short_name: str) -> OptimizerClass | None:
    """One of the framework's own, in any spelling of upper and lower case."""
    own = (each for each in CLASSES.values() if each.name.startswith(f"{framework}."))
    return next((each for each in own if each.short_name.lower() == short_name.lower()), None)
