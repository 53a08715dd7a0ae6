"""From the keywords of a torch optimizer, in a config or a script, to a schedule's keys."""

from collections.abc import Callable
from typing import Any

from lrviz.formats.reading import given, unmodelled
from lrviz.model.errors import InputError
from lrviz.model.fields import Data
from lrviz.model.optimizer import OPTIMIZERS, Optimizer

# The rate that each of torch's classes has when it is given none.
DEFAULT_RATES = {
    **dict.fromkeys(("Adam", "AdamW", "SGD", "RAdam", "SparseAdam", "Muon"), 1e-3),
    **dict.fromkeys(("Adagrad", "Adafactor", "ASGD", "RMSprop", "Rprop"), 1e-2),
    **dict.fromkeys(("Adamax", "NAdam"), 2e-3),
    **dict.fromkeys(("Adadelta", "LBFGS"), 1.0),
}


def optimizer_keys(name: str, setting: Callable[[str], Any], decay: float | None = None) -> Data:
    """`setting` gives a keyword's value or None, and `decay` is the default weight decay."""
    kind = name.lower()
    if kind not in OPTIMIZERS:
        return {"meta": unmodelled(name[:60])}
    given_decay = setting("weight_decay")
    own = {"momentum": "momentum"} if kind == "sgd" else {"betas": "betas", "epsilon": "eps"}
    keys = given(
        weight_decay=decay if given_decay is None else given_decay,
        **{ours: setting(theirs) for ours, theirs in own.items()},
    )
    return {"optimizer": {"name": kind, "no_decay": []} | valid_settings(keys)}


def valid_settings(keys: Data) -> Data:
    """Without those that lrviz has no form for. They do not bear on the rate."""

    def is_valid(key: str) -> bool:
        try:
            Optimizer.from_data({key: keys[key]})
        except InputError:
            return False
        return True

    return {key: value for key, value in keys.items() if is_valid(key)}
