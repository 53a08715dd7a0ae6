"""Keeps a script's paths and keys out of a workspace, which people pass on as a link."""

import re

_PRIVATE = re.compile(
    r"^(~|\.\.?/|/.*/|[A-Za-z]:[\\/]|\\\\)|://"  # a path or an address
    r"|(?=[A-Za-z]{0,29}\d)[A-Za-z\d]{16}|[A-Za-z]{30}"  # a key: longer than any word
)
_SECRETS_NAME = re.compile(r"""(?i)(token|secret|password|api_?key)['"]? ?[=:] ?$""")
# A text in quotes. In a message it may have been cut short.
_LITERAL = re.compile(r"""(?<!\w)(['"])((?:\\.|[^\\\n])*?)(?:\1|(?=\.\.\.`))""")


def is_private(value: object) -> bool:
    """Whether it is a text that looks like a path, an address or a key."""
    return isinstance(value, str) and _PRIVATE.search(value) is not None


def without_secrets(code: str) -> str:
    """With a number in place of each private text, so that equal ones stay equal."""
    private = dict.fromkeys(
        each[2]
        for each in _LITERAL.finditer(code)
        if is_private(each[2]) or _SECRETS_NAME.search(code[: each.start()][-15:])
    )
    hidden = {text: f"'hidden {index + 1}'" for index, text in enumerate(private) if text}
    return _LITERAL.sub(lambda literal: hidden.get(literal[2], literal[0]), code)
