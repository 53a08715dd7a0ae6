"""Which schedulers can answer for a step out of order, and give what stepping to it gives."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from lrviz.libraries.functional import is_steep
from lrviz.model.catalog import KERAS, METRIC_TYPES, OURS, TRANSFORMERS_TYPES
from lrviz.runtimes.common import positions_of

Arguments = dict[str, Any]

# Past T_max, stepping multiplies the rounding error at the cosine's foot by about T_max squared.
_LONGEST_EXACT_REBOUND = 5_000
_LARGEST_EXPONENT = 700  # a power raises where repeated products become infinite
_FOLLOW_A_METRIC = {f"transformers.{TRANSFORMERS_TYPES[name]}" for name in METRIC_TYPES}
_FUNCTIONS_OF_THE_STEP = ("OneCycleLR", "CyclicLR", "BranchLR", "DoublingRestarts")
_PLAIN_FAMILIES = (KERAS, "optax", f"{OURS}.keras.schedulers", f"{OURS}.optax.schedulers")
_MAY_ROUND_TO_A_JUMP = ("CosineDecayRestarts", "CustomSchedule", "custom_schedule")


def answers_out_of_order(backend: str, plan: dict[str, Any], updates: int) -> bool:
    try:
        return _answers(backend, plan, updates)
    except (TypeError, KeyError):  # arguments that the scheduler itself will refuse
        return False


def _answers(backend: str, plan: dict[str, Any], updates: int) -> bool:
    if plan.get("resume") or plan.get("metric") is not None:
        return False
    if backend in ("keras", "optax"):
        return plan.get("lr") is None  # a callback works from the previous rate
    args = plan["args"]
    if args.get("last_epoch", -1) != -1:
        return False
    if backend == "transformers":
        return plan["call"] not in _FOLLOW_A_METRIC and args.get("name") not in METRIC_TYPES
    if backend == "deepspeed" or _name(plan) in _FUNCTIONS_OF_THE_STEP:
        return True
    last = int(positions_of(plan, np.array([updates - 1]))[0])
    return _sequence_can(args, last) if _name(plan) == "SequentialLR" else _member_can(plan, last)


def needs_compiling(node: Any) -> bool:
    """Whether an eager call of a Keras or optax schedule may be visibly off the compiled one.

    A compiler turns a division into a product, which changes the last bit. That shows only where
    the quotient is then rounded to a whole number, or goes into a steep power.
    """
    if isinstance(node, list):
        return any(map(needs_compiling, node))
    if not isinstance(node, dict) or "call" not in node:
        return False
    family, _, name = node["call"].rpartition(".")
    args = node["args"]
    length = args.get("decay_steps") or args.get("transition_steps")
    return (
        family not in _PLAIN_FAMILIES
        or name in _MAY_ROUND_TO_A_JUMP
        or bool(args.get("staircase") or args.get("cycle"))
        or args.get("exponent", 1) != 1
        or bool(length and length > 0 and is_steep(args.get("power", 1), length))
        or needs_compiling(list(args.values()))
    )


def _name(call: dict[str, Any]) -> str:
    return str(call["call"]).rpartition(".")[2]


def _sequence_can(args: Arguments, last: int) -> bool:
    members, milestones = args.get("schedulers", []), args.get("milestones", [])
    if len(members) != len(milestones) + 1 or not _are_steps(milestones):
        return False
    spans = pairwise([0, *milestones, last + 1])
    return milestones == sorted(milestones) and all(
        _member_can(member, min(stop - 1, last) - start)
        for member, (start, stop) in zip(members, spans, strict=True)
    )


def _member_can(call: dict[str, Any], last: int) -> bool:
    """`last` is the furthest of its own steps that it reaches."""
    is_exact = _CLOSED_FORM_IS_EXACT.get(_name(call))
    args = call["args"]
    return is_exact is not None and args.get("last_epoch", -1) == -1 and is_exact(args, last)


def _are_steps(values: Any, least: int = 0) -> bool:
    return isinstance(values, list) and all(isinstance(v, int) and v >= least for v in values)


def _has_length(args: Arguments, key: str = "total_iters") -> bool:
    return _are_steps([args.get(key, 1)], least=1)


def _stays_finite(args: Arguments, times: int) -> bool:
    return times * math.log(max(1, abs(args.get("gamma", 0.1)))) < _LARGEST_EXPONENT


# torch's closed forms part from its stepping at odd arguments: a length of 0, a fraction of a step.
_CLOSED_FORM_IS_EXACT: dict[str, Callable[[Arguments, int], bool]] = {
    "LambdaLR": lambda args, last: True,
    "LinearLR": lambda args, last: _has_length(args),
    "ExponentialLR": _stays_finite,
    "CosineAnnealingWarmRestarts": lambda args, last: _has_length(args, "T_0"),
    "PolynomialLR": lambda args, last: _has_length(args) and args.get("power", 1) > 0,
    "ConstantLR": lambda args, last: (
        _has_length(args) and (args.get("factor") != 0 or last < args.get("total_iters", 5))
    ),
    "StepLR": lambda args, last: (
        _has_length(args, "step_size") and _stays_finite(args, last // args.get("step_size", 1))
    ),
    "MultiStepLR": lambda args, last: (
        _are_steps(args.get("milestones")) and _stays_finite(args, len(args["milestones"]))
    ),
    "CosineAnnealingLR": lambda args, last: (
        _has_length(args, "T_max") and not _LONGEST_EXACT_REBOUND < args.get("T_max", 1) < last
    ),
}
