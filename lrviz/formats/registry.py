"""Tells what a file is from its content, and hands it to that format's reader."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from lrviz.formats import link, script, workspace_file
from lrviz.formats.configs import TRAINERS, aws, deepspeed_config, hydra_reader, keras_reader
from lrviz.formats.configs.section import Section
from lrviz.formats.configs.trainer import finder, reader
from lrviz.formats.context import Reading, Report, together
from lrviz.formats.logs import events, records, table
from lrviz.formats.logs.columns import Table, Wanted, is_rate
from lrviz.formats.script import source as python
from lrviz.formats.syntax import structured
from lrviz.formats.syntax.shell import Command, commands_in
from lrviz.formats.syntax.text import decode, too_large
from lrviz.model.errors import InputError, listed
from lrviz.model.fields import Data
from lrviz.model.limits import MAX_CONFIG_BYTES, MAX_LOG_BYTES

_AWS_FLAGS = f"flags of {aws.LABEL}"
_LOOKED_FOR = (
    "No schedule was found. This is not an lrviz workspace, which has version, run and schedules; "
    "nor Python that builds a scheduler; nor Trainer arguments, a serialised Keras schedule, or a "
    f"config of DeepSpeed, Hydra, LightningCLI, {listed(t.LABEL for t in TRAINERS.values())}; "
    "nor a log with a column of learning rates."
)


@dataclass(frozen=True)
class Found:
    data: Data  # a workspace's, whose run may still be incomplete
    kind: str | None  # None for a workspace file


class Document:
    def __init__(self, content: bytes | str, reading: Reading) -> None:
        if len(content) > MAX_LOG_BYTES:
            raise too_large("The file", MAX_LOG_BYTES)
        self.reading = reading
        self.events = (
            content if isinstance(content, bytes) and events.is_event_file(content) else b""
        )
        self.text = "" if self.events else decode(content)
        if link.is_link(self.text[: 2 * MAX_CONFIG_BYTES]):
            self.text = link.unpack(self.text)
        self._is_small = len(self.text[: MAX_CONFIG_BYTES + 1].encode()) <= MAX_CONFIG_BYTES
        self._syntax_error: InputError | None = None

    def mentions(self, word: str) -> bool:
        return word in self.text or word.replace("_", "-") in self.text

    @cached_property
    def data(self) -> Any:
        """What it holds as YAML or JSON, if it is either."""
        try:
            return (structured.parse if self._is_small else workspace_file.parse_large)(self.text)
        except InputError as error:
            self._syntax_error = error
            return None

    @property
    def is_config(self) -> bool:
        return self._is_small and isinstance(self.data, dict)

    @property
    def is_deepspeed(self) -> bool:
        return self._is_small and deepspeed_config.is_config(self.data)

    @cached_property
    def records(self) -> Table | None:
        """Its rates, if it is a log of JSON records. Only those say how long their run is."""
        is_notebook = python.is_notebook(self.text)
        return None if is_notebook else records.read(self.text, is_rate, self.reading.report)

    def table(self, wanted: Wanted) -> Table | None:
        """The wanted columns, if it is a log."""
        report = self.reading.report
        if self.events:
            return events.read(self.events, wanted, report)
        return records.read(self.text, wanted, report) or table.read(self.text, wanted, report)

    def read(self) -> Found | Table:
        report = self.reading.report
        if self.events:
            return events.read(self.events, is_rate, report)
        if not self.text.strip():
            raise InputError("The file is empty.")
        if python.is_notebook(self.text):
            return self._first(self._code_readers(python.cells_of(self.text))) or self._refuse()
        if self.records:
            return self.records
        if isinstance(self.data, dict) and "schedules" in map(str.lower, map(str, self.data)):
            return self._workspace()
        if self._is_small and (known := self._first(self._readers())):
            return known
        if isinstance(self.data, dict) and {"version", "run"} <= self.data.keys():
            return self._workspace()
        # Code or a config with a mistake in it may have two lines that pass for a table.
        is_other = python.seems_python(self.text) or structured.seems_structured(self.text)
        if (found := table.read(self.text, is_rate, report)) and (found.series or not is_other):
            return found
        return self._refuse()

    def _workspace(self) -> Found:
        return Found(self.data, None)

    def _first(self, readers: Iterator[tuple[str, Callable[[], Data | None]]]) -> Found | None:
        return next((Found(data, kind) for kind, read in readers if (data := read())), None)

    def _readers(self) -> Iterator[tuple[str, Callable[[], Data | None]]]:
        if python.is_script(self.text):
            yield from self._code_readers([self.text])
            yield from self._command_readers(self.text)  # OPTIONS="--..." is Python too
            return
        if re.match(r"\s*\{\s*'", self.text):  # as YAML, Python's None would be text
            yield keras_reader.LABEL, partial(keras_reader.read_card, self.text, self.reading)
        if isinstance(self.data, dict):
            configs: dict[str, Callable[[Section], Data | None]] = {
                **{f"a {each.LABEL} config": each.read for each in TRAINERS.values()},
                "a DeepSpeed config": deepspeed_config.read,
                keras_reader.LABEL: keras_reader.read,
                hydra_reader.LABEL: partial(hydra_reader.read, text=self.text),
                reader.LABEL: finder.read,
            }
            for kind, read in configs.items():
                yield kind, partial(read, Section(self.data, self.reading))
        yield "a model card", partial(finder.read_card, self.text, self.reading)
        yield "a model card", partial(keras_reader.read_card, self.text, self.reading)
        yield from self._command_readers(self.text)

    def _command_readers(self, text: str) -> Iterator[tuple[str, Callable[[], Data | None]]]:
        commands = commands_in(text) if re.search(r"--|\.ya?ml\b", text) else []
        yield _AWS_FLAGS, partial(self._read_aws, commands)
        yield reader.LABEL, partial(finder.read_commands, commands, self.reading)

    def _read_aws(self, commands: list[Command]) -> Data | None:
        def read(command: Command, reading: Reading) -> Data:
            return aws.read_command(command, reading) or {}

        trial = replace(self.reading, report=Report())
        parts = (partial(read, each) for each in commands if read(each, trial))
        return together(parts, self.reading, _AWS_FLAGS)

    def _code_readers(self, cells: list[str]) -> Iterator[tuple[str, Callable[[], Data | None]]]:
        escaped = "\n".join(re.findall(r"(?m)^[ \t]*!((?:.*\\\n)*.*)", "\n".join(cells)))
        yield from self._command_readers(escaped)
        yield "Python", partial(script.read, cells, self.reading)

    def _refuse(self) -> Found:
        if not self._is_small:
            raise self._syntax_error or too_large("It is no log, and as a config or script it")
        if python.seems_python(self.text):
            python.parse([self.text], self.reading.report)
        elif self._syntax_error and structured.seems_structured(self.text):
            raise self._syntax_error
        raise InputError(_LOOKED_FOR)
