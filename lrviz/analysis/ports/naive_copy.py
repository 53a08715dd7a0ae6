"""The mistake that a port avoids: copying the numbers across unchanged."""

from dataclasses import replace
from typing import Any

from lrviz.engine.job import Request
from lrviz.libraries.registry import LIBRARIES
from lrviz.model.call import Call
from lrviz.model.catalog import constructor_of
from lrviz.model.fields import Data
from lrviz.model.timeline import Timeline

# Arguments that play one part under different names, and that people copy across unchanged.
_PARTS = (
    ("T_max", "decay_steps", "num_training_steps"),
    ("eta_min", "alpha", "end_value", "min_lr_rate"),
    ("milestones", "boundaries"),
    ("gamma", "decay_rate"),
    ("patience",),
    ("cooldown",),
)


def copied_unchanged(original: Timeline, port: Timeline) -> Timeline | None:
    """The port with the original's numbers in it untranslated. None if that changes nothing."""
    if not original.native or not port.native or port is original:
        return None
    source, target = (_main_call(each.call) for each in (original.native, port.native))
    given = {**source.args, **source.args.get(_options_key(source), {})}

    def copy(args: Any) -> Data:
        copied = {key: copy(v) if key == _options_key(target) else v for key, v in args.items()}
        for names in _PARTS:
            old = [given[name] for name in names if name in given]
            for key in set(names) & set(args) if old else ():
                if not isinstance(old[0], list) or len(old[0]) == len(args[key]):
                    copied[key] = old[0]
        return copied

    def swap(node: Any) -> Any:
        if isinstance(node, Call):
            args = copy(node.args) if node is target else {k: swap(v) for k, v in node.args.items()}
            return Call(node.name, args)
        return [swap(item) for item in node] if isinstance(node, list) else node

    # A Keras or optax schedule counts updates unless it is told otherwise.
    step_every = port.native.step_every if port.native.lr else "update"
    native = replace(port.native, call=swap(port.native.call), step_every=step_every)
    naive, library = replace(port, native=native), LIBRARIES[native.backend]
    return None if Request.of(naive, library) == Request.of(port, library) else naive


def _options_key(call: Call) -> str:
    return dispatch.options_key if (dispatch := constructor_of(call).dispatch) else ""


def _main_call(call: Call) -> Call:
    """The last that has one of the copied arguments, leaving out those that only join others."""
    names = {name for part in _PARTS for name in part}
    calls = [c for c in call.calls() if not constructor_of(c).nesting and names & set(c.args)]
    return calls[-1] if calls else call
