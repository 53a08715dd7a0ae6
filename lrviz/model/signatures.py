"""A constructor's parameters and help, read from its installed source without importing it."""

import ast
import re
from dataclasses import dataclass, replace
from functools import cache
from importlib import util
from pathlib import Path
from typing import Any

from lrviz.model.catalog import (
    CONSTRUCTORS,
    GET_SCHEDULER,
    TORCH,
    TRANSFORMERS_TYPES,
    Constructor,
)

# Where neither an annotation nor a default tells what an argument is.
_KINDS = {
    "lr_lambda": "function",
    "scale_fn": "function",
    "schedule": "function",
    "rate_at": "function",
    "schedulers": "calls",
    "schedules": "calls",
    "base_scheduler": "call",
    "base_schedule": "call",
    "milestones": "counts",
    "boundaries": "counts",
    "values": "numbers",
    "boundaries_and_scales": "scales",
    "cosine_kwargs": "cycles",
    "scheduler_specific_kwargs": "options",
    "num_cycles": "number",
}
_CHOICES = {
    "interpolate_type": ("linear", "cosine"),
    "transformers.get_wsd_schedule.warmup_type": ("linear", "cosine", "1-sqrt"),
    "transformers.get_wsd_schedule.decay_type": ("linear", "cosine", "1-sqrt"),
    **{
        f"deepspeed.Warmup{kind}LR.warmup_type": ("log", "linear")
        for kind in ("", "Decay", "Cosine")
    },
    "keras.callbacks.ReduceLROnPlateau.mode": ("auto", "min", "max"),
    f"{GET_SCHEDULER}.name": tuple(TRANSFORMERS_TYPES),
}


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str  # one of _KINDS's, or number, count, flag, choice or text
    is_required: bool
    default: Any
    help: str
    choices: tuple[str, ...] = ()
    takes_one_per_group: bool = False


@dataclass(frozen=True)
class Signature:
    summary: str
    parameters: dict[str, Parameter]


@cache
def signature_of(name: str) -> Signature | None:
    """None if its package is not installed."""
    constructor = CONSTRUCTORS[name]
    # These two pass their keywords on to a class.
    if constructor.attribute == TRANSFORMERS_TYPES["reduce_lr_on_plateau"]:
        return signature_of(f"{TORCH}.ReduceLROnPlateau")
    if constructor.attribute == TRANSFORMERS_TYPES["greedy"]:
        constructor = replace(constructor, attribute="GreedyLR")
    node = _definitions(constructor.module).get(constructor.attribute)
    return _read(constructor, node) if node else None


def options_of(scheduler_type: str) -> Signature | None:
    """What `scheduler_specific_kwargs` may hold for one lr_scheduler_type."""
    signature = signature_of(f"transformers.{TRANSFORMERS_TYPES[scheduler_type]}")
    if signature is None:
        return None
    shared = ("num_warmup_steps", "num_training_steps")
    own = {key: each for key, each in signature.parameters.items() if key not in shared}
    return Signature(signature.summary, own)


@cache
def _definitions(module: str) -> dict[str, ast.ClassDef | ast.FunctionDef]:
    package, *parts = module.split(".")
    spec = util.find_spec(package)
    if spec is None or spec.origin is None:
        return {}
    path = Path(spec.origin).parent.joinpath(*parts).with_suffix(".py")
    if not path.is_file():
        return {}
    nodes = ast.parse(path.read_text(encoding="utf-8")).body
    return {node.name: node for node in nodes if isinstance(node, ast.ClassDef | ast.FunctionDef)}


def _read(constructor: Constructor, node: ast.ClassDef | ast.FunctionDef) -> Signature:
    methods = [each for each in node.body if isinstance(each, ast.FunctionDef)]
    function = (
        node
        if isinstance(node, ast.FunctionDef)
        else next(m for m in methods if m.name == "__init__")
    )
    text = "\n\n".join(filter(None, map(ast.get_docstring, dict.fromkeys((node, function)))))
    helps = _argument_helps(text)
    arguments, defaults = function.args.args, function.args.defaults
    padded = [None] * (len(arguments) - len(defaults)) + defaults
    parameters = {
        argument.arg: _parameter(constructor, argument, default, helps.get(argument.arg, ""))
        for argument, default in zip(arguments, padded, strict=True)
        if argument.arg not in ("self", "optimizer")
    }
    return Signature(_first_sentence(text), parameters)


def _argument_helps(docstring: str) -> dict[str, str]:
    """From its Args section. Parsing libraries give up on the odd indents that Keras has there."""
    section = docstring.partition("Args:\n")[2]
    indent = re.match(r" *", section)[0]  # type: ignore[index]
    entries = re.split(rf"^{indent}(\w+)(?: ?\(.*\))?:", section, flags=re.MULTILINE)
    helps = map(_first_sentence, entries[2::2])
    return dict(reversed(list(zip(entries[1::2], helps, strict=True))))


def _first_sentence(text: str) -> str:
    words = re.sub(r":\w+:|`", "", " ".join(text.split("\n\n")[0].split()))
    sentences = re.split(r"(?<!e\.g\.)(?<!i\.e\.)(?<=\.) ", words)
    # Keras opens with the type: "A Python float. The initial learning rate."
    is_only_a_type = re.match(r"(A (Python|scalar|list)|Boolean|String|Integer|Float)", words)
    return sentences[1] if is_only_a_type and len(sentences) > 1 else sentences[0]


def _parameter(
    constructor: Constructor, argument: ast.arg, node: ast.expr | None, help: str
) -> Parameter:
    name, default = argument.arg, _value(node)
    annotation = ast.unparse(argument.annotation) if argument.annotation else ""
    choices = _CHOICES.get(f"{constructor.name}.{name}") or _CHOICES.get(name, ())
    if annotation.startswith("Literal"):
        choices = tuple(re.findall(r"'(.*?)'", annotation))
    if choices and isinstance(node, ast.Name):  # a constant of its module
        default = choices[0]
    if name in _KINDS or choices:
        kind = _KINDS.get(name, "choice")
    elif isinstance(default, bool):
        kind = "flag"
    elif isinstance(default, str):
        kind = "text"
    elif annotation.startswith("int") or name.endswith(("_steps", "_step_size", "_count")):
        kind = "count"
    else:
        kind = "count" if isinstance(default, int) and not annotation else "number"
    is_per_group = kind in ("number", "function") and "list[" in annotation
    is_required = node is None and name not in constructor.from_run
    return Parameter(name, kind, is_required, default, help, choices, is_per_group)


def _value(node: ast.expr | None) -> Any:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return _value(node.left) / _value(node.right)
    try:
        return node and ast.literal_eval(node)
    except ValueError:
        return None
