"""Reads back the Python that lrviz exports. Its docstring has the run, which the code lacks."""

import ast
import re
from typing import Any

from lrviz.formats import run_note
from lrviz.formats.reading import Reading, given, workspace_data
from lrviz.formats.script import frameworks
from lrviz.formats.script.calls import Calls
from lrviz.formats.script.candidates import optimizer_keys
from lrviz.formats.script.interpreter import Interpreter
from lrviz.formats.script.rates import require_known
from lrviz.formats.script.values import Closure, Invocation, Partial, Ref, Scheduler
from lrviz.formats.torch_optimizer import valid_settings
from lrviz.model.catalog import CONSTRUCTORS
from lrviz.model.fields import Data

_BUILDERS = ("build_scheduler", "build_callback", "build_schedule")


def read(context: Interpreter, tree: ast.Module, reading: Reading) -> Data | None:
    docstring = ast.get_docstring(tree) or ""
    note, title = run_note.read(docstring), re.match(r"'(.*?)': ", docstring)
    names = [getattr(node, "name", "") for node in tree.body]
    builder = next((name for name in _BUILDERS if name in names), None)
    if not (note and title and builder and "build_optimizer" in names):
        return None
    context.run(tree.body, context.module)
    known = context.module.names
    # What wraps the schedule for groups and epochs is said again by the workspace's own keys.
    for wrapper in ("Restepped", "restepped"):
        known[wrapper] = Partial(Ref("copy.copy"), ())
    groups = known.get("GROUPS")
    groups = groups if isinstance(groups, dict) else {}

    def called(name: str, *args: Any, **kwargs: Any) -> Any:
        return context.call(known[name], Invocation(name, list(args), kwargs, 1))

    scale = {"scale": 1.0}
    if isinstance(known.get("build_group_optimizer"), Closure):
        called("build_group_optimizer", **scale)
    else:
        called("build_optimizer")
    optimizer = next(iter(context.optimizers[-1:]), None)
    rate = optimizer.attributes["defaults"]["lr"] if optimizer else None
    known["per_group"] = context.evaluate(_SECOND, context.module)
    built = called(builder)
    if not isinstance(built, Scheduler):
        built = frameworks.as_schedule(built, None, 1)
    calls = [Calls(context, n, reading.report).of(built) for n in range(len(groups) + 1)]
    schedule = _per_group(calls) | optimizer_keys(optimizer)
    if CONSTRUCTORS[schedule["call"]].works_from_lr:
        require_known(rate)
        schedule["lr"] = rate
    schedule["optimizer"] = _optimizer(schedule.get("optimizer", {}), known, groups)
    run, every = note
    run = given(accumulation=known.get("ACCUMULATION")) | run
    step_every = None if every == "update" else every
    return workspace_data(run, name=title[1], step_every=step_every, **schedule)


_SECOND = ast.parse("lambda optimizer, values: values", mode="eval").body


def _per_group(versions: list[Any]) -> Any:
    """One tree from each group's, with a list where they differ."""
    first = versions[0]
    if all(each == first for each in versions):
        return first
    if isinstance(first, dict) and "function" not in first:
        return {key: _per_group([each[key] for each in versions]) for key in first}
    if isinstance(first, list):
        return [_per_group(list(each)) for each in zip(*versions, strict=True)]
    return versions


def _optimizer(keys: Data, known: Data, groups: Data) -> Data:
    rows = [
        {"name": name, "match": row[0], "lr_scale": row[1]}
        for name, row in groups.items()
        if isinstance(row, tuple) and len(row) == 2
    ]
    settings = given(
        weight_decay=known.get("WEIGHT_DECAY"),
        loss_scale=known.get("LOSS_SCALE"),
        no_decay=known.get("NO_DECAY"),
    )
    keys |= valid_settings(settings) | given(groups=rows or None)
    if keys.get("no_decay") == ["bias", "LayerNorm", "layer_norm"] or known.get(
        "<default no_decay>"
    ):
        del keys["no_decay"]
    return keys
