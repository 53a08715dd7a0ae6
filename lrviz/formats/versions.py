"""The framework versions that an export holds for. Each bound comes from running exports there."""

from dataclasses import dataclass, replace

from lrviz.libraries.registry import Backend
from lrviz.model.call import Call
from lrviz.model.catalog import GET_SCHEDULER
from lrviz.model.term import Term
from lrviz.model.timeline import Timeline

# Back to these, an export trains the same or raises an error, unless it has a Need.
_OLDEST = {"torch": "2.1", "transformers": "4.46", "keras": "2.15", "optax": "0.2.2"}


@dataclass(frozen=True, order=True)
class Need:
    """A version before which the export would run, but train differently."""

    version: tuple[int, ...]
    reason: str

    def __str__(self) -> str:
        return ".".join(map(str, self.version))


_OF_OPTIMIZERS = {
    "keras.optimizers.Nadam": Need((3, 0), "Nadam has another momentum schedule"),
    "optax.noisy_sgd": Need((0, 2, 9), "noisy_sgd may draw other noise"),
}
_ACCUMULATION = Need((3, 5), "accumulation may give other updates")
_WSD_FLOOR = Need((4, 49), "warmup_stable_decay warms up from 0, and not from its floor")
_SEQUENCE = Need((2, 8), "SequentialLR may give other rates with these members")
_TIMESCALE = Need((5, 4), "inverse_sqrt drops timescale")
_OPTIM_ARGS = Need((5, 3), "this optimizer ignores optim_args")


def statement(backend: Backend, need: Need | None) -> str:
    if need:
        return f"It needs {backend.label} {need} or later: before that, {need.reason}."
    oldest = f"{backend.label} {_OLDEST[backend.name]}"
    return f"Back to {oldest} it trains the same, or raises an error for what a version lacks."


def need_of(backend: Backend, timeline: Timeline, call: Call, optimizer: str = "") -> Need | None:
    """For exported code, which builds `call` and the optimizer class of that name."""
    needs = [_OF_OPTIMIZERS.get(optimizer), _WSD_FLOOR if _warms_up_from_a_floor(call) else None]
    if any(map(_has_a_delicate_member, call.calls())):
        needs.append(_SEQUENCE)
    if backend.name == "keras" and timeline.run.batches_per_step > 1:
        needs.append(_ACCUMULATION)
    return max(filter(None, needs), default=None)


def trainers_need(call: Call, has_optim_args: bool) -> Need | None:
    options = call.args.get("scheduler_specific_kwargs") or {}
    is_dropped = options.get("timescale") not in (None, call.args["num_warmup_steps"] or 10_000)
    needs = {_TIMESCALE: is_dropped, _OPTIM_ARGS: has_optim_args}
    needs[_WSD_FLOOR] = _warms_up_from_a_floor(call)
    return max((need for need, applies in needs.items() if applies), default=None)


def _has_a_delicate_member(call: Call) -> bool:
    members = call.args["schedulers"] if call.short_name == "SequentialLR" else []
    names = [each.short_name for each in members]
    return "MultiplicativeLR" in names[1:] or bool({"SequentialLR", "ChainedScheduler"} & {*names})


def _warms_up_from_a_floor(call: Call) -> bool:
    args = {**call.args, **(call.args.get("scheduler_specific_kwargs") or {})}
    numbers = (args.get(key) for key in ("min_lr_ratio", "num_warmup_steps"))
    is_wsd = call.short_name == "get_wsd_schedule" or args.get("name") == "warmup_stable_decay"
    return is_wsd and all(each.value if isinstance(each, Term) else each for each in numbers)


def with_its_timescale(call: Call) -> Call:
    """Before transformers 5.4, get_scheduler does not pass it on. So call what it would call."""
    options = call.args.get("scheduler_specific_kwargs")
    if call.name != GET_SCHEDULER or call.args["name"] != "inverse_sqrt" or not options:
        return call
    args = {"num_warmup_steps": call.args["num_warmup_steps"], **options}
    notes = {"timescale": "get_scheduler would drop this before transformers 5.4"}
    return replace(call, name="transformers.get_inverse_sqrt_schedule", args=args, notes=notes)


def guard(backend: Backend, need: Need) -> str:
    """The statement with which an export refuses an older version."""
    found = f'{backend.name}.__version__.split(".")[:{len(need.version)}]'
    return (
        f"if tuple(map(int, {found})) < {need.version}:\n"
        "    raise RuntimeError(\n"
        f'        "This file needs {backend.label} {need} or later. "\n'
        f'        "Before that, {need.reason}."\n'
        "    )"
    )
