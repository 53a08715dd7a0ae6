"""Which library a name in a script belongs to, with or without its import."""

import re
from functools import lru_cache

from lrviz.model.catalog import CONSTRUCTORS
from lrviz.model.constructor import Constructor

KERAS = ("keras", "tensorflow", "tf_keras")
LIGHTNING = ("lightning", "pytorch_lightning", "lightning_fabric")
# What a fragment means by a name that it does not import.
USUAL_IMPORTS = {
    "tf": "tensorflow",
    "np": "numpy",
    "jnp": "jax.numpy",
    "optim": "torch.optim",
    "lr_scheduler": "torch.optim.lr_scheduler",
    "K": "keras.backend",
    "ops": "keras.ops",
    "optimizers": "keras.optimizers",
    "schedules": "keras.optimizers.schedules",
    "pl": "lightning",
    "L": "lightning",
    "pi": "math.pi",
}
# No file beside a script is read for these.
LIBRARIES = (
    *(*KERAS, *LIGHTNING, "torch", "numpy", "jax", "flax", "optax", "transformers", "trl"),
    *("accelerate", "deepspeed", "diffusers", "timm", "math", "os", "sys", "json", "yaml"),
)
TRAINER_ARGUMENTS = re.compile(
    r"\w*TrainingArguments|(SFT|DPO|GRPO|KTO|ORPO|CPO|PPO|RLOO|BCO|GKD|PRM|Reward|OnlineDPO)Config"
)
_SAME_LIBRARY = {
    **dict.fromkeys(KERAS, "keras"),
    **dict.fromkeys(LIGHTNING, "torch"),
    **dict.fromkeys(("pytorch_transformers", "pytorch_pretrained_bert"), "transformers"),
}
_BASES = {
    ("torch", "LRScheduler"): "torch.optim.lr_scheduler.LRScheduler",
    ("torch", "_LRScheduler"): "torch.optim.lr_scheduler.LRScheduler",
    ("timm", "Scheduler"): "timm.scheduler.Scheduler",
}


def split(dotted: str) -> tuple[str, str]:
    """Its package, which is empty for a name that was not imported, and its last part."""
    return dotted.partition(".")[0] * ("." in dotted), dotted.rpartition(".")[2]


@lru_cache(maxsize=4096)
def constructor(dotted: str) -> Constructor | None:
    """The listed scheduler of that name. Without a package, the first library's that has one."""
    if dotted in CONSTRUCTORS:
        return CONSTRUCTORS[dotted]
    package, last = split(dotted)
    library = _SAME_LIBRARY.get(package, package)
    for name, each in CONSTRUCTORS.items():
        if name.endswith(f".{last}") and not name.startswith("custom."):
            is_bare = not package and (not each.is_ours or len(last) > len("Warmup") * 2)
            if is_bare or name.startswith(f"{library}."):
                return each
    return None


def scheduler_base(dotted: str) -> str | None:
    """The listed name of an abstract base class of schedulers."""
    package, last = split(dotted)
    return _BASES.get((package or "torch", last))


def family_of(constructor: Constructor) -> str:
    """Whose optimizers it works with: torch, keras or optax."""
    return constructor.backend if constructor.backend in ("keras", "optax") else "torch"
