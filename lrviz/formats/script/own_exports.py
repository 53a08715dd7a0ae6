"""Reads back the Python that lrviz exports. Its docstring has the run, which the code lacks."""

import ast
import re
from typing import Any

from lrviz.formats.context import Reading, Report, given, workspace_data
from lrviz.formats.optimizer_keys import valid_settings
from lrviz.formats.script import frameworks
from lrviz.formats.script.calls import Calls
from lrviz.formats.script.candidates import optimizer_keys
from lrviz.formats.script.interpreter import Interpreter
from lrviz.formats.script.rates import require_known
from lrviz.formats.script.values import Closure, Invocation, Scheduler
from lrviz.libraries.codegen import run_note
from lrviz.model.catalog import CONSTRUCTORS
from lrviz.model.fields import Data
from lrviz.model.optimizer_classes import OPTAX_CLIPS

_BUILDERS = ("build_scheduler", "build_callback", "build_schedule")
_SPARES_NORMS = re.compile(r"norm_parameters\(|is_norm = |\^gamma\$|\(gamma\|")
# A name may hold anything, even these words. A branch's headline names its trunk too.
_HEADLINES = (
    re.compile(r"'(?P<name>.{1,200})': (?P<summary>[^']+)", re.DOTALL),
    re.compile(r"'(?P<name>.{1,200}?)': '.{1,200}' (?P<summary>for [^']+)", re.DOTALL),
)
# What these do for groups and epochs, a workspace says with keys of its own.
_UNWRAPPING = ast.parse(
    "per_group = lambda optimizer, values: values\n"
    "Restepped = restepped = lambda schedule, **counts: schedule"
).body


def read(context: Interpreter, tree: ast.Module, reading: Reading) -> Data | None:
    docstring = ast.get_docstring(tree, clean=False) or ""
    headline = docstring.rpartition("\n\nWritten for ")[0] or docstring.partition("\n")[0]
    title = next(filter(None, (each.fullmatch(headline) for each in _HEADLINES)), None)
    note = title and run_note.read(title["summary"])
    names = [getattr(node, "name", "") for node in tree.body]
    builder = next((name for name in _BUILDERS if name in names), None)
    if not (note and title and builder and "build_optimizer" in names):
        return None
    # Its only test at the top is that of the framework's version.
    context.run([node for node in tree.body if not isinstance(node, ast.If)], context.module)
    known = context.module.names
    context.run(_UNWRAPPING, context.module)
    groups = known.get("GROUPS")
    groups = groups if isinstance(groups, dict) else {}
    functions = (node for node in tree.body if isinstance(node, ast.FunctionDef))
    code = "\n".join(map(ast.unparse, functions))
    given_to_group: Data = {"scale": 1.0}
    if "def build_schedule(group=None)" in code:
        reading.report.ignored.append("The parameter groups, which each have a curve of their own.")
        groups, given_to_group = {}, {"group": None}

    def called(name: str, *args: Any, **kwargs: Any) -> Any:
        return context.call(known[name], Invocation(name, list(args), kwargs, 1))

    if isinstance(known.get("build_group_optimizer"), Closure):
        called("build_group_optimizer", **given_to_group)
    else:
        called("build_optimizer")
    optimizer = next(iter(context.optimizers[-1:]), None)
    rate = optimizer.attributes["defaults"]["lr"] if optimizer else None
    built = called(builder)
    if not isinstance(built, Scheduler):
        built = frameworks.as_schedule(built, None, 1)
    calls = [Calls(context, n, reading.report).of(built) for n in range(len(groups) + 1)]
    schedule = _per_group(calls) | optimizer_keys(optimizer, Report())
    if CONSTRUCTORS[schedule["call"]].works_from_lr:
        require_known(rate)
        schedule["lr"] = rate
    settings = schedule.get("optimizer", {}) | _optimizer(known, groups, code)
    if clips := given(**{key: known.get(key.upper()) for key in OPTAX_CLIPS}):
        settings["args"] = settings.get("args", {}) | clips
    schedule["optimizer"] = given(**settings)
    run, every = note
    run |= given(accumulation=known.get("ACCUMULATION"))
    if every == "update":  # else TOTAL_STEPS counts epochs or batches
        run |= given(steps=known.get("TOTAL_STEPS"))
    step_every = None if every == "update" else every
    return workspace_data(run, name=title["name"], step_every=step_every, **schedule)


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


def _optimizer(known: Data, groups: Data, code: str) -> Data:
    rows = [
        {"name": name, "match": row[0], "lr_scale": row[1]}
        for name, row in groups.items()
        if isinstance(row, tuple) and len(row) == 2
    ]
    no_decay = known.get("NO_DECAY", ["bias"] * ("exclude_from_weight_decay" in code))
    keys = given(weight_decay=known.get("WEIGHT_DECAY"), loss_scale=known.get("LOSS_SCALE"))
    keys["no_decay"] = None if _SPARES_NORMS.search(code) else no_decay
    return valid_settings(keys | given(groups=rows or None))
