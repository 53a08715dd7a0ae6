"""CSV and TSV, as loggers write them and as spreadsheets save them again."""

import csv
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from lrviz.formats.logs.columns import (
    Series,
    Table,
    Wanted,
    counts_of,
    epoch_column,
    is_non_finite,
    step_column,
)
from lrviz.formats.reading import Report
from lrviz.formats.text import lines_of
from lrviz.model.errors import InputError, quote

_HEAD = 200_000  # characters in which to look for the header
_MOST_TITLE_ROWS = 30
_EMPTY = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "undefined"}
_NUMBER = re.compile(r"[-+−]?[.,]?\d(?:[\d.,]|[' \xa0\u202f]\d{3})*+([eE][-+−]?\d+)?")
_ERROR_CELL = re.compile(r"#[A-Z/0]+[!?]?")  # a spreadsheet's, and no comment
_RULE = "-:| "  # the line under a Markdown table's header
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")
# One cell, as a framework prints a number that it holds: [0.001] or tensor(0.001).
_WRAPPED = re.compile(r"\[(.*)\]|(?:tensor|tf\.Tensor|np\.float\d+)\(([^,]*).*\)")


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    names: list[str]


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [_cleaned(cell) for cell in row]


def _cleaned(cell: str) -> str:
    return cell.strip().strip("\"'\ufeff\u200b").strip()


def _header_of(text: str) -> _Header | None:
    """The last line of names above the first line of numbers."""
    lines = text[:_HEAD].split("\n")[: 4 * _MOST_TITLE_ROWS]
    filled = [(n, line) for n, line in enumerate(lines) if line.strip(f',;\t"{_RULE}')]
    for position, (number, line) in enumerate(filled[:_MOST_TITLE_ROWS]):
        below = [each for _, each in filled[position + 1 : position + 4]]
        for delimiter in [*sorted("\t;,|", key=lambda each: -len(_cells(line, each))), " "]:
            names = _cells(line.strip(" ").removeprefix("#"), delimiter)
            is_named = sum(map(bool, names)) and not any(_NUMBER.fullmatch(n) for n in names)
            if not is_named or any(re.search(r"[={]|: ", n.rpartition(" - ")[2]) for n in names):
                continue
            if delimiter == " " and not step_column(names):
                continue
            if len(names) == 1 and (below and not _NUMBER.fullmatch(_cleaned(below[0]))):
                continue
            first = _cells(below[0], delimiter) if below else []
            has_numbers = any(_NUMBER.fullmatch(cell) for cell in first)
            if has_numbers or (len(names) > 1 and not below and step_column(names)):
                return _Header(number, delimiter, names)
    return None


def read(text: str, wanted: Wanted, report: Report) -> Table | None:
    if (header := _header_of(text)) is None:
        return None
    names = header.names
    chosen = [index for index, name in enumerate(names) if wanted(name)]
    words = [re.sub(r"[ _]", "", name.lower()) for name in names]
    is_tensorboards = {"walltime", "step", "value"} <= {*words} or {*words} - {""} == {
        "step",
        "value",
    }
    if not chosen and is_tensorboards and not {"tag", "key", "metric"} & {*words}:
        chosen = [words.index("value")]
        report.assumed.append("The column Value is the learning rate: TensorBoard does not say.")
    step_name, epoch_name = step_column(names), epoch_column(names)
    if not chosen:
        return Table("a table", [], names) if len(names) > 1 else None
    series = {index: Series(names[index], step_name or "") for index in chosen}
    table, steps = Table("a table", list(series.values()), names), _Steps(step_name or "")
    step_index = names.index(step_name) if step_name else None
    epoch_index = names.index(epoch_name) if epoch_name and epoch_name != step_name else None
    for count, (line, row) in enumerate(_rows(text, header, report)):
        for index, column in series.items():
            if not (cell := row[index]) or (value := _number(cell, line, column.name)) is None:
                if cell and is_non_finite(cell):
                    table.note_non_finite(column.name, column)
                continue
            column.steps.append(count if step_index is None else steps.read(row[step_index], line))
            column.values.append(value)
            if epoch_index is not None and (epoch := row[epoch_index].strip()).isdecimal():
                column.epochs.append(float(epoch[:20]))
    steps.require_unambiguous()
    return table


def _rows(text: str, header: _Header, report: Report) -> Iterator[tuple[int, list[str]]]:
    width, delimiter = len(header.names), header.delimiter
    lines = lines_of(text)
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    for _ in range(header.line + 1):
        next(lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    last_line, first_name = text.count("\n") + 1, header.names[0]
    try:
        for row in reader:
            line = header.line + 1 + reader.line_num
            if delimiter == "|" and not "".join(row).strip(_RULE):
                continue
            is_full = len(row) == width and row[0] != (first_name or None)
            if is_full and (row[0][:1] != "#" or _ERROR_CELL.fullmatch(row[0])):
                yield line, row
            elif (
                not "".join(row).strip()
                or row[0].startswith("#")
                or [*map(_cleaned, row)][:width] == header.names
            ):
                continue
            elif len(row) < width and line == last_line:
                report.ignored.append(f"Line {line:,}, which is cut short.")
            elif "".join(row[width:]).strip():
                hint = " If its decimals have commas, save it with semicolons." * (delimiter == ",")
                raise InputError(
                    f"Line {line:,} has {len(row)} cells, but the header has {width}.{hint}"
                )
            else:
                yield line, row + [""] * (width - len(row))
    except csv.Error as error:
        line = header.line + 1 + reader.line_num
        raise InputError(f"Line {line:,} is not valid CSV: {error}.") from None


def _number(cell: str, line: int, name: str) -> float | None:
    try:
        value = float(cell)
    except ValueError:
        text = _cleaned(cell).replace("−", "-")
        if text.lower() in _EMPTY:
            return None
        if wrapped := _WRAPPED.fullmatch(text):
            text = wrapped[1] or wrapped[2] or ""
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            raise InputError(
                f"Line {line:,} has {quote(cell)} under {quote(name)}, which is not a number."
            ) from None
    return value if math.isfinite(value) else None


class _Steps:
    """Reads a step column, where 1,000 or 1.000 may be a thousand or one."""

    def __init__(self, name: str) -> None:
        self.name, self.is_whole = name, counts_of(name) != "epochs"
        self.grouped: tuple[int, str] | None = None
        self.has_decimals = False

    def read(self, cell: str, line: int) -> float:
        if cell.isdecimal() and len(cell) < 20:
            return int(cell)
        text = re.sub(r"(?<=\d)[ '\xa0\u202f](?=\d{3})", "", _cleaned(cell))
        if self.is_whole and _GROUPED.fullmatch(text):
            self.grouped = self.grouped or (line, cell)
            text = re.sub(r"[.,]", "", text)
        elif re.search(r"[.,]\d{3}$", text):
            self.has_decimals = True
        if (step := _number(text, line, self.name)) is None:
            raise InputError(f"Line {line:,} has a rate, but nothing under {quote(self.name)}.")
        return step

    def require_unambiguous(self) -> None:
        if self.grouped and self.has_decimals:
            line, cell = self.grouped
            raise InputError(
                f"Line {line:,} has the step {quote(cell)}, whose mark may be a decimal one or may "
                "set off thousands. Write steps as plain whole numbers."
            )
