"""Fills in ${...} as a shell or OmegaConf would. The server's own environment is never read."""

import ast
import operator
import re
from dataclasses import dataclass
from typing import Any

from lrviz.formats.context import ABSENT, Missing, Question, Values, parse_value, unanswered
from lrviz.model.errors import InputError, Path, quote
from lrviz.model.limits import MAX_NAME_LENGTH

_PLACEHOLDER = re.compile(r"\$\{([^{}$]*)\}|\$\(\(([^$]*)\)\)|\$([A-Za-z_]\w*|\d)")
_NAME = re.compile(r"(?:oc\.env:|env:)?\s*(?P<name>[\w.\[\]]+)\s*(?:(?::?[-=]|,)(?P<default>.*))?")
_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: int(a / b),
    ast.Mod: operator.mod,
}
_MOST_LOOKUPS, _DEEPEST, _LONGEST = 2000, 24, 4000
_MOST_EXPANDED = 200_000  # values, in all the files that are opened together


@dataclass(frozen=True)
class Unanswered:
    """Stands in a config for a value that depends on these."""

    questions: tuple[Question, ...]


def dotted(path: Path) -> str:
    return ".".join(str(key)[:MAX_NAME_LENGTH] for key in path)


def _too_far(path: Path) -> InputError:
    return InputError(f"The placeholders in {dotted(path)} expand too far.")


class Filler:
    """For one value. `root` is where a name is looked up when the user has not given it."""

    def __init__(self, root: Any, values: Values, may_be_empty: bool) -> None:
        self.root, self.values, self.may_be_empty = root, values, may_be_empty
        self.lookups = 0
        self.trail: list[Path] = []

    def fill(self, value: Any, path: Path) -> Any:
        if self.trail:
            self._spend_shared(path, 1 + len(value) // 100 if isinstance(value, str) else 1)
        if isinstance(value, Unanswered):
            raise unanswered(value.questions)
        if isinstance(value, list | tuple):
            return [self.fill(item, (*path, index)) for index, item in enumerate(value)]
        if isinstance(value, dict):
            return {key: self.fill(item, (*path, key)) for key, item in value.items()}
        if value == "???":
            return self._answer(dotted(path), "left open in the config")
        if not isinstance(value, str) or not re.search("[$`]", value):
            return value
        text = value
        while match := _PLACEHOLDER.search(text):
            filled = self._one(match, path)
            if match[0] == text.strip():
                return filled
            text = (
                text[: match.start()]
                + ("" if filled is None else str(filled))
                + text[match.end() :]
            )
            self._spend(path, len(text))
        if "$(" in text or "`" in text:
            return self._answer(dotted(path), f"the output of {quote(text)}")
        return parse_value(text)

    def _spend(self, path: Path, length: int = 0) -> None:
        self.lookups += 1
        if self.lookups > _MOST_LOOKUPS or len(self.trail) > _DEEPEST or length > _LONGEST:
            raise _too_far(path)
        self._spend_shared(path, 1)

    def _spend_shared(self, path: Path, amount: int) -> None:
        """Many keys may each name one large value."""
        self.values.expanded += amount
        if self.values.expanded > _MOST_EXPANDED:
            raise _too_far(path)

    def _one(self, match: re.Match[str], path: Path) -> Any:
        if match[2] is not None:
            return self._computed(match[2], path)
        parts = _NAME.fullmatch(match[1] if match[3] is None else match[3])
        if parts is None:  # such as a resolver of the project's own
            return self._answer(dotted(path), f"computed by {quote(match[0])}")
        default = parts["default"]
        return self._named(parts["name"], path, ABSENT if default is None else parse_value(default))

    def _named(self, name: str, path: Path, default: Any = ABSENT) -> Any:
        self._spend(path)
        if (answer := self.values.get(name)) is not ABSENT:
            return default if answer is None and default is not ABSENT else answer
        levels = len(name) - len(name.lstrip("."))
        where: Path = (*(path[:-levels] if levels else ()), *re.findall(r"\w+", name))
        found = self.root
        for key in where:
            if isinstance(found, list) and str(key).isdecimal() and int(key) < len(found):
                found = found[int(key)]
            else:
                found = found.get(key, ABSENT) if isinstance(found, dict) else ABSENT
        if found is not ABSENT and where != path and where not in self.trail:
            self.trail.append(where)
            filled = parse_value(self.fill(found, where))
            self.trail.pop()
            return filled
        if default is not ABSENT:
            return default
        if name.isdecimal():  # a script's own argument
            return self._answer(dotted(path), f"argument ${name} of the script")
        return self._answer(name, f"for {dotted(path)}")

    def _answer(self, name: str, about: str) -> Any:
        if (answer := self.values.get(name)) is ABSENT:
            raise unanswered([Question(name, about, may_be_empty=self.may_be_empty)])
        return answer

    def _computed(self, expression: str, path: Path) -> int:
        def value(node: ast.expr) -> int:
            if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
                result = int(_ARITHMETIC[type(node.op)](value(node.left), value(node.right)))
                if result.bit_length() > 63:  # where a shell's numbers wrap around
                    raise OverflowError
                return result
            return int(
                self._named(node.id, path) if isinstance(node, ast.Name) else ast.unparse(node)
            )

        self._spend(path, len(expression))
        try:
            return value(ast.parse(expression.strip(), mode="eval").body)
        except Missing:
            raise
        except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError):
            raise InputError(
                f"{dotted(path)} has {quote(expression)}, which is not whole-number arithmetic."
            ) from None
