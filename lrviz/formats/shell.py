"""The flags of the commands in a shell script, and its variables. Nothing is run."""

import re
from dataclasses import dataclass

from lrviz.model.fields import Data

_WORD = re.compile(
    r"""(?P<comment>\#.*)|(?P<end>[\n;|&]+)"""
    r"""|(?:\$\(\(.*?\)\)|\$\(.*?\)|"(?:\\.|[^"\\])*"|'[^'\n]*'|\\.|[^\s;|&])+"""
)
_QUOTED = re.compile(r""""((?:\\.|[^"\\])*)"|'([^']*)'""")
_FLAG = re.compile(r"--([A-Za-z][\w.-]*)(?:=(.*))?", re.DOTALL)


@dataclass(frozen=True)
class Command:
    flags: Data  # by their names, without dashes and with underscores
    variables: Data  # as they stand when it runs


def commands_in(text: str) -> list[Command]:
    """Those that have flags. Lines that hold only flags continue the command above."""
    text = re.sub(r"(?:\\|[ \t][`^])[ \t]*\n", " ", text.replace("\xa0", " "))
    lines: list[list[str]] = [[]]
    for word in _WORD.finditer(text):
        if word["end"]:
            lines.append([])
        elif not word["comment"]:
            lines[-1].append(word[0])
    commands: list[Command] = []
    variables: Data = {}
    for words in filter(None, lines):
        flags = _flags_in(words, variables)
        if flags and commands and words[0].startswith("--"):
            commands[-1].flags.update(flags)
        elif flags and len(commands) < 1000:
            commands.append(Command(flags, dict(variables)))
    return commands


def _unquoted(word: str) -> str:
    return _QUOTED.sub(lambda part: part[2] or re.sub(r'\\(["\\])', r"\1", part[1] or ""), word)


def _flags_in(words: list[str], variables: Data) -> Data:
    flags: Data = {}
    waiting = None
    for word in map(_unquoted, words):
        if (setting := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", word, re.DOTALL)) and not waiting:
            if "--" not in setting[2]:
                variables[setting[1]] = setting[2]
                continue
            # OPTIONS="--learning_rate 1e-4 ...", to be handed to a command further down.
            flags |= _flags_in([each[0] for each in _WORD.finditer(setting[2])], variables)
        elif flag := _FLAG.fullmatch(word):
            name = flag[1].replace("-", "_")
            flags[name], waiting = (True, name) if flag[2] is None else (flag[2], None)
        elif waiting:
            flags[waiting], waiting = word, None
    return flags
