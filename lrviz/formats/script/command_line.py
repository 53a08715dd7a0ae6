"""Follows argparse: the defaults that a parser is given are the arguments that it gives."""

from typing import Any

from lrviz.formats.context import parse_value
from lrviz.formats.script.context import Context
from lrviz.formats.script.values import Invocation, Ref, Thing


def call_method(context: Context, parser: Thing, call: Invocation) -> Any:
    defaults = parser.defaults
    match call.last_name:
        case "add_argument" if flags := [each for each in call.args if isinstance(each, str)]:
            flag = next((each for each in flags if each.startswith("--")), flags[0])
            name = call.kwargs.get("dest", flag.lstrip("-").replace("-", "_"))
            action = call.kwargs.get("action")
            switched = {"store_true": False, "store_false": True}.get(str(action))
            default = call.kwargs.get("default", switched)
            if isinstance(default, str) and call.kwargs.get("type") in (Ref("float"), Ref("int")):
                default = parse_value(default)
            is_required = call.kwargs.get("required") is True or not flag.startswith("-")
            if isinstance(name, str) and not (is_required and default is None):
                defaults.setdefault(name, default)
        case "set_defaults":
            defaults |= call.kwargs
        case "add_argument_group" | "add_mutually_exclusive_group":
            return parser
        case "parse_args" | "parse_known_args" as how:
            parsed = Thing("settings", context.memory.new(dict(defaults)), defaults=dict(defaults))
            context.parsed = parsed
            if call.values and call.values[0] not in (None, []):
                context.report.ignored.append(f"The arguments given to {how} on line {call.line}.")
            return parsed if how == "parse_args" else (parsed, [])
    return None
