"""The flags of the commands in a shell script, and its variables. Nothing is run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from lrviz.formats.placeholders import Unanswered
from lrviz.formats.reading import Question
from lrviz.model.errors import InputError
from lrviz.model.fields import Data

# cmd.exe continues a line with ^, and PowerShell with a backtick.
_CONTINUED = r"(?:\\|(?<=[ \t])[`^])[ \t]*\n"
_DOUBLE_QUOTED = r'"(?:\\[\s\S]|[^"\\])*"'
_WORD = re.compile(
    rf"(?P<continued>{_CONTINUED})|(?P<comment>`#[^`\n]*`|#.*)|(?P<end>[\n;|&]+)"
    rf"|(?:(?<==)\((?:#.*|{_DOUBLE_QUOTED}|\$\(+[^()]*\)+|[^()\"#])*+\)"  # an array
    r"|\$\((?:[^()\n]|\((?:[^()\n]|\([^()\n]*\))*\))*\)|`[^`\n]+`"
    rf"|{_DOUBLE_QUOTED}|'[^'\n]*'|(?<==)'[^']*'|(?!{_CONTINUED})(?:\\.|[^\s;|&]))+"
)
_QUOTED = re.compile(r""""((?:\\[\s\S]|[^"\\])*)"|'([^']*)'""")
_FLAG = re.compile(r"--([A-Za-z][\w.-]*)(?:=(.*))?", re.DOTALL)
_SETTING = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_REFERENCE = re.compile(r"\$(?:\{(\w+|@)(?:\[[@*]\])?\}|(\w+|[@*]))")
_DEFAULT = re.compile(r"\$\{(\w+):?=.*\}")
_BEFORE_A_COMMAND = {"export", "local", "readonly", "declare", "set", "env", "then", "else", "do"}
_MOST_COMMANDS, _MOST_WORDS = 1000, 100_000


@dataclass(frozen=True)
class Command:
    flags: Data  # by their names, without dashes and with underscores
    variables: Data  # as they stand when it runs
    words: list[str] = field(default_factory=list)  # the others: programs, files and key=value
    cut_off: list[str] = field(default_factory=list)  # flags that a shell would not pass to it

    @property
    def unknown_words(self) -> list[str]:
        """Such as "$@", which may bring more flags."""
        matches = filter(None, map(_REFERENCE.fullmatch, self.words))
        return [each[0] for each in matches if (each[1] or each[2]) not in self.variables]


def commands_in(text: str) -> list[Command]:
    """Those that have settings. Lines that hold only flags continue the command above."""
    script = _Script()
    is_cut, is_continued, line = False, False, list[str]()
    for word in _WORD.finditer(f"{text}\n".replace("\xa0", " ")):
        if word["end"] and line:
            script.follow(line, is_cut)
            is_cut, line = is_cut and line[0].startswith("--"), []
        if word["comment"] and is_continued and word[0][0] == "#":
            script.follow(line, is_cut)
            is_cut, line = True, []
        is_continued = bool(word["continued"])
        if word.lastgroup is None:
            line.append(word[0])
    return script.finish()


def _unquoted(word: str) -> str:
    return _QUOTED.sub(lambda part: part[2] or re.sub(r'\\(["\\])', r"\1", part[1] or ""), word)


class _Script:
    def __init__(self) -> None:
        self.commands: list[Command] = []
        self.variables: Data = {}
        # Variables that hold flags, as in OPTIONS="--learning_rate 1e-4 ...".
        self.bundles: dict[str, list[str]] = {}
        self.handed_on: set[str] = set()
        self.conditional_flags: set[str] = set()
        self.depth = 0  # of if and case
        self.words_expanded = 0

    def follow(self, line: list[str], is_cut: bool) -> None:
        words = [_unquoted(word) for word in line]
        self.depth += sum(word in ("if", "case") for word in words[:2])
        self.depth -= words[:1] in (["fi"], ["esac"]) and self.depth > 0
        match words:
            case ["for", name, "in", *choices]:
                self._leave_open(name, f"one of {' '.join(choices)[:60]}", "".join(choices[:1]))
                return
            case [":", word] if default := _DEFAULT.fullmatch(word):
                self.variables.setdefault(default[1], word)
            case ["echo" | "printf", *_]:
                return
        start = 0
        for word, written in zip(words, line, strict=True):
            if setting := _SETTING.fullmatch(word):
                self._assign(setting[1], setting[2], setting[3], written)
            elif word not in _BEFORE_A_COMMAND and not (self.depth and word.endswith(")")):
                break
            start += 1
        command = self._command(list(self._expanded(words[start:])))
        if command.flags and self.commands and words[start].startswith("--"):
            self.commands[-1].flags.update(command.flags)
            self.commands[-1].cut_off.extend(command.flags if is_cut else ())
        elif command.flags or any(map(_SETTING.fullmatch, command.words)):
            self._keep(command)

    def _keep(self, command: Command) -> None:
        if len(self.commands) < _MOST_COMMANDS:
            self.commands.append(replace(command, variables=dict(self.variables)))

    def finish(self) -> list[Command]:
        """A paste may end before the command that its flags were meant for."""
        for name, words in self.bundles.items():
            if name not in self.handed_on:
                self._keep(self._command(words))
        return self.commands

    def _leave_open(self, name: str, about: str, suggestion: str) -> None:
        self.variables[name] = Unanswered((Question(name, about, suggestion),))

    def _assign(self, name: str, plus: str, value: str, written: str) -> None:
        is_array = written.partition("=")[2].startswith("(")
        inner = _WORD.finditer(written.partition("=(")[2][:-1] if is_array else value)
        own = [_unquoted(word[0]) for word in inner if word.lastgroup is None]
        words = list(self._expanded(own))
        if any(map(_FLAG.fullmatch, words)):
            if self.depth and (name in self.bundles or name in self.variables):
                self.conditional_flags |= self._command(own).flags.keys()
            self.bundles[name] = self.bundles.get(name, []) * bool(plus) + words
            self.handed_on.discard(name)
        elif self.depth and self.variables.get(name, value) != value:
            self._leave_open(name, "which the script sets in more than one way", value)
        elif not plus:
            self.variables[name] = value

    def _expanded(self, words: list[str]) -> Iterator[str]:
        for word in words:
            name = (match[1] or match[2]) if (match := _REFERENCE.fullmatch(word)) else ""
            self.handed_on.add(name)
            self.words_expanded += len(self.bundles.get(name, ()))
            if self.words_expanded > _MOST_WORDS:
                raise InputError("The script's variables expand too far.")
            yield from self.bundles.get(name, [word])

    def _command(self, words: list[str]) -> Command:
        flags: Data = {}
        others, waiting = [], None
        for word in words:
            if flag := _FLAG.fullmatch(word):
                name = flag[1].replace("-", "_")
                flags[name], waiting = (True, name) if flag[2] is None else (flag[2], None)
            elif waiting and not re.match(r"\d?>|\$\{?@", word):
                flags[waiting], waiting = word, None
            else:
                others.append(word)
                waiting = None
        for name in self.conditional_flags & flags.keys():
            about = "which the script sets only under a condition"
            flags[name] = Unanswered((Question(name, about, str(flags[name]), may_be_empty=True),))
        return Command(flags, self.variables, others)
