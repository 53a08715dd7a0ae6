"""Which library a name in a script belongs to, with or without its import."""

import ast
import math
import re
from collections.abc import Iterator
from functools import cache

from lrviz.formats.script.values import Ref
from lrviz.libraries.codegen import python_code
from lrviz.libraries.keras.constructors import KERAS
from lrviz.libraries.torch.constructors import TORCH
from lrviz.model.catalog import CONSTRUCTORS, CUSTOM, OURS
from lrviz.model.functions import MATH_NAMES

KERAS_PACKAGES = ("keras", "tensorflow", "tf_keras")
LIGHTNING_PACKAGES = ("lightning", "pytorch_lightning")
NUMERIC = ("math", "numpy", "torch", "jax", *KERAS_PACKAGES)
PACKAGES = (
    *NUMERIC,
    *LIGHTNING_PACKAGES,
    *("transformers", "optax", "deepspeed", "trl", "accelerate", "tqdm"),
    *("argparse", "bisect", "copy", "dataclasses", "functools", "itertools", "os", "types"),
)
MODULES = {name: name for name in PACKAGES} | {
    "tf": "tensorflow",
    "np": "numpy",
    "jnp": "jax.numpy",
    "optim": "torch.optim",
    "lr_scheduler": TORCH,
    "K": "keras.backend",
    "ops": "keras.ops",
    "optimizers": "keras.optimizers",
    "schedules": KERAS,
    "pl": "lightning",
    "L": "lightning",
}
NUMBERS = {"pi": math.pi, "e": math.e, "tau": math.tau, "inf": math.inf}
CONSTANTS = {"__name__": "__main__", "pi": math.pi}

TORCH_BASES = ("LRScheduler", "_LRScheduler")
KERAS_BASE = "LearningRateSchedule"
AWS = "aws.LinearWarmupPolyDecaySchedule"
TRAINER_ARGUMENTS = re.compile(
    r"\w*TrainingArguments|(SFT|DPO|GRPO|KTO|ORPO|CPO|PPO|RLOO|BCO|GKD|PRM|Reward|OnlineDPO)Config"
)

_BUILT_IN = (
    "abs all any bool callable dict divmod enumerate exec float getattr hasattr int isinstance len "
    "list map max min next object pow print range reversed round set setattr sorted str sum super "
    "tuple vars zip"
)
_OFTEN_IMPORTED = (
    "partial tqdm trange bisect_right bisect_left field ArgumentParser Namespace SimpleNamespace "
    "DataLoader Accelerator Trainer WarmUp"
)
_PLAIN_NAMES = {
    *_BUILT_IN.split(),
    *_OFTEN_IMPORTED.split(),
    *(name for name in MATH_NAMES if name != "gamma" and callable(getattr(math, name))),
    *TORCH_BASES,
    KERAS_BASE,
}
_PREFIXES = {
    "torch": [TORCH],
    **{name: [KERAS, "keras.callbacks"] for name in KERAS_PACKAGES},
    **{name: [TORCH] for name in LIGHTNING_PACKAGES},
    **{name: [name] for name in ("transformers", "optax", "deepspeed")},
    "": [TORCH, KERAS, "keras.callbacks", "transformers", "optax", "deepspeed", "aws"],
}


def split(dotted: str) -> tuple[str, str]:
    """Its package, which is empty for a name that was not imported, and its last part."""
    return dotted.partition(".")[0] * ("." in dotted), dotted.rpartition(".")[2]


def constructor(dotted: str) -> str | None:
    """Its name in the catalog."""
    package, last = split(dotted)
    names = [dotted, *(f"{prefix}.{last}" for prefix in _PREFIXES.get(package, ()))]
    return next((name for name in names if name in CONSTRUCTORS), None)


def is_known(name: str) -> bool:
    return bool(name in _PLAIN_NAMES or constructor(name) or TRAINER_ARGUMENTS.fullmatch(name))


def imports(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str]]:
    """Each name that it binds, with what that stands for."""
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            yield alias.asname or alias.name, f"{'.' * node.level}{node.module}.{alias.name}"
        else:
            package = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (package, package)


def own_class(node: ast.ClassDef) -> Ref | None:
    """A trainer's schedule, exactly as an export carries it."""
    name, source = _own_classes().get(node.name, ("", ""))
    return Ref(name) if name and ast.unparse(node) == source else None


@cache
def _own_classes() -> dict[str, tuple[str, str]]:
    return {
        each.attribute: (name, ast.unparse(ast.parse(python_code.carried([each.target])[0])))
        for name, each in CONSTRUCTORS.items()
        if each.module.startswith(OURS) and name not in CUSTOM.values()
    }
