"""A pasted metric: a row or a column of numbers, a table, or the lines of a training log."""

import csv
import re
from dataclasses import dataclass
from itertools import pairwise

from lrviz.model.errors import Unread, quote
from lrviz.model.metric import MAX_METRIC_VALUES
from lrviz.model.quantities import plural

_LONGEST_TEXT = 2_000_000
_MOST_COLUMNS = 24
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
_CELL = re.compile(rf"{_NUMBER}%?|[-+]?(?:nan|inf)", re.IGNORECASE)
_NAMED = re.compile(
    rf"""(?<![\w/.-])([a-z][\w/.-]{{0,60}}(?: (?:loss|acc\w*))?)["']?"""
    r"""(?: ?[:=] *["']?|(?<=epoch) \[?|(?<=loss) |(?<=acc) )"""
    rf"""({_NUMBER}(?:,\d+)?|nan|inf)""",
    re.IGNORECASE,
)
_COUNTER = re.compile(  # but not Lightning's val_loss_epoch
    r"(.*/)?(global|current|num|train|training)?[\W_]*(epochs?|steps?|iter|iterations?|index)|#|",
    re.IGNORECASE,
)
_NO_METRIC = re.compile(r"(.*[\W_])?(lr|learning.rate|\w*time|timestamp)", re.IGNORECASE)

_Row = tuple[int, list[str]]  # with the number of its line


@dataclass(frozen=True)
class Pasted:
    """The values of a pasted metric, or why they could not be read."""

    values: list[float] | Unread
    column: str = ""  # that they were taken from


def read_metric(text: str, monitor: str | None = None) -> Pasted:
    """Reads a pasted metric. Of several columns it takes the one named `monitor`, or asks."""
    try:
        if len(text) > _LONGEST_TEXT:
            raise ValueError(f"the limit is {_LONGEST_TEXT:,} characters.")
        lines = _lines_in(text)
        if not lines:
            raise ValueError("it holds no values. Paste some, or choose a preset.")
        names, rows = _log_in(lines) or _table_in(lines)
        return _chosen(text, names, rows, monitor)
    except ValueError as reason:
        return Pasted(Unread(text, str(reason)))


def _lines_in(text: str) -> list[tuple[int, str]]:
    """Those that hold something. Each pair or series of a printed list or dict becomes one."""
    text = re.sub(r"\b(?:np\.float\d+|tensor|array)\(([^()]*)\)", r"\1", text.replace("−", "-"))
    text = re.sub(r"(?<=\d)[ \xa0]%", "%", text)
    text = re.sub(r"(?i)(epoch \[?\d+)/\d+", r"\1", text)
    return [
        (number, part)
        for number, line in enumerate(text.lstrip("\ufeff").splitlines(), 1)
        for part in re.split(r"""(?<=[])}]), ?(?=[({"'\[])|, (?=\d+: )""", line)
        if part.strip("-=+:|,;[] \t") and not re.match(r"(Name: .*)?dtype: ", part)
    ]


def _log_in(lines: list[tuple[int, str]]) -> tuple[list[str], list[_Row]] | None:
    """Lines such as `Epoch 3 - loss: 0.5 - val_loss: 0.6`."""
    found = [(number, dict(_NAMED.findall(line))) for number, line in lines]
    names = list(dict.fromkeys(name for _, pairs in found for name in pairs))[:_MOST_COLUMNS]
    if all(sum(name in pairs for _, pairs in found) < 2 for name in names):
        return None
    if all(map(_COUNTER.fullmatch, names)):  # Epoch 3: 0.5
        ends = [(n, re.findall(rf"{_NUMBER}(?:,\d+)?|nan", line)) for n, line in lines]
        return _checked([names[0], "value"], [(n, _with_points(cells)) for n, cells in ends])
    return names, [(n, _with_points([pairs.get(x, "") for x in names])) for n, pairs in found]


def _table_in(lines: list[tuple[int, str]]) -> tuple[list[str], list[_Row]]:
    """A plain list is a table of one column."""
    start = next((n for n, (_, line) in enumerate(lines) if _has_number(line)), 0)
    header, body = lines[start - 1][1] if start else "", lines[start:]
    header = header.rstrip("=:[ ")
    text = "\n".join(line for _, line in body)
    delimiter = next((each for each in "\t;|" if each in text), None) or _commas_in(text, header)
    rows = [(number, _cells(line, delimiter)) for number, line in body]
    firsts = [cells[0] for _, cells in rows]
    names = _names_in(header, delimiter, len(rows[0][1])) if header else []
    if names and (len(rows) > 1 or len(names) == len(rows[0][1])):
        return _checked(names, rows)
    if len(set(firsts)) == len(rows) and not any(map(_is_number, firsts)) and rows[0][1][2:]:
        # A row for each series.
        labels, *columns = zip(*(cells for _, cells in _checked([], rows)[1]), strict=False)
        return list(labels), [(rows[-1][0], list(cells)) for cells in columns]
    flat = [(number, cell) for number, cells in rows for cell in cells if cell]
    if len(rows) == 1 and _alternates_with_epochs([cell for _, cell in flat]):
        return ["", ""], [(n, [a, b]) for (n, a), (_, b) in zip(flat[::2], flat[1::2], strict=True)]
    is_ragged = len({len(cells) for _, cells in rows}) > 1
    is_wrapped = text.count("[") == 1 or re.search(r"[,;] *\n", text) or is_ragged
    if len(rows) == 1 or (is_wrapped and not _counts(firsts[:2])):
        name = "" if not flat[1:] or _is_number(flat[0][1]) else flat.pop(0)[1]
        return [name], [(number, [cell]) for number, cell in flat]
    return _checked([], rows)


def _has_number(line: str) -> bool:
    return any(map(_is_number, re.split(r"""[][(){}"'\s,;|=:]+""", line)))


def _alternates_with_epochs(cells: list[str]) -> bool:
    """A table that lost its line breaks."""
    epochs = [[str(first + n) for n in range(len(cells) // 2)] for first in (0, 1)]
    return len(cells) > 4 and cells[::2] in epochs and any("." in cell for cell in cells)


def _commas_in(text: str, header: str) -> str:
    """The delimiter of rows that have no tabs, semicolons or bars. Other commas are decimal."""
    if "," not in text:
        return " "
    firsts = [line.partition(",")[0] for line in text.split("\n")]
    is_grouped = re.fullmatch(r"([1-9]\d{0,2}(,\d{3})*(\.\d+)? *\n)++", text + "\n")
    if (
        is_grouped
        and firsts[1:]
        and not _counts(firsts)
        and ("." in text or text.count(",") != len(firsts))
    ):
        raise ValueError("its commas may group thousands. Paste the values without those.")
    if "." in text and re.fullmatch(r"(-?\d+([.,]\d+)? *\n)++", text + "\n"):
        return " "
    if "," in header or re.search(r'[."]|\de-', text):
        return ","
    if ", " in text:
        return ", "
    if re.search(r"\d,\d+,\d", text):
        if "\n" in text or re.search(r"\b0,|,0\d|^(\d,\d\d+,?)+$", text):
            raise ValueError("its commas may be decimal commas. Put semicolons between the values.")
        return ","
    return "," if len(firsts) > 2 and _counts(firsts) and not header else " "


def _cells(line: str, delimiter: str) -> list[str]:
    line = re.sub(r"[][(){}]", "", line).strip(" ")
    line = re.sub(r"^([^:=,;|\t]{1,60}?) ?[:=] *(?=[-.\d])", rf"\1{delimiter}", line)
    if delimiter in (" ", ", "):
        return _with_points(re.split(f"{delimiter}+", line.rstrip(",")))
    try:
        line = line.strip("|")
        return _with_points(
            next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) or [""]
        )
    except csv.Error:
        raise ValueError(f"{quote(line)} is not a row of a table.") from None


def _with_points(cells: list[str]) -> list[str]:
    return [re.sub(r"^([-+]?\d+),(?=\d)", r"\1.", cell.strip(" \"'")) for cell in cells]


def _names_in(header: str, delimiter: str, width: int) -> list[str]:
    if delimiter != " ":
        return _cells(header, delimiter)
    # Names may hold spaces themselves, as in Validation Loss.
    header = header.strip("# ")
    splits = [[header], re.split(r" {2,}", header), header.split()]
    splits.append(["index", *header.split()])  # as pandas prints a frame
    return next((names for names in splits if len(names) == width), header.split())


def _checked(names: list[str], rows: list[_Row]) -> tuple[list[str], list[_Row]]:
    width = len(names) or len(rows[0][1])
    for number, cells in rows:
        if len(cells) < width or any(cells[width:]):
            hint = " Its commas may be decimal commas." * (len(cells) > width)
            first = "the header" if names else "the first"
            raise ValueError(
                f"line {number} has {plural(len(cells), 'cell')}, and {first} {width}.{hint}"
            )
    if width > _MOST_COLUMNS:
        raise ValueError(f"it has {width} columns. Paste only the metric's.")
    return names or [""] * width, rows


def _is_number(cell: str) -> bool:
    return _CELL.fullmatch(cell) is not None


def _counts(cells: list[str]) -> bool:
    """Whether they are whole numbers that rise, as epochs and steps do."""
    if not all(re.fullmatch(r"\d{1,12}(\.0*)?", cell) for cell in cells):
        return False
    return all(float(a) < float(b) for a, b in pairwise(cells))


def _chosen(text: str, names: list[str], rows: list[_Row], monitor: str | None) -> Pasted:
    columns = [[cells[index] for _, cells in rows] for index in range(len(names))]
    numeric = [index for index, cells in enumerate(columns) if any(map(_is_number, cells))]
    counters = [
        index
        for index in numeric
        if (names[index] or len(numeric) > 1)
        and _COUNTER.fullmatch(names[index])
        and (names[index] or (not index and (_counts(columns[0]) or _counts(columns[0][::-1]))))
    ]
    others = [index for index in numeric if index not in counters]
    others = [index for index in others if not _NO_METRIC.fullmatch(names[index])] or others
    others = [index for index in others if names[index] == monitor] or others
    # A column of words is taken only to say which of them is no number.
    others = others or [index for index in range(len(names)) if index not in counters][-1:]
    if not others:
        raise ValueError(f"{quote(names[-1])} counts the rows, and it has no metric.")
    counter = min(counters, key=lambda index: "epoch" not in names[index].lower(), default=None)
    labels = {index: names[index] or f"column {index + 1}" for index in others}
    if len(others) == 1:
        label = labels[others[0]] if len(numeric) > 1 else names[others[0]]
        return Pasted(_column(text, names, rows, others[0], counter), label)
    choices = {label: _column(text, names, rows, index, counter) for index, label in labels.items()}
    if counter is None and not any(names):
        flat = [(number, [cell]) for number, cells in rows for cell in cells]
        choices["all, row by row"] = _column(text, names, flat, 0, None)
    return Pasted(Unread(text, "it has several columns. Which is the metric?", choices))


def _column(
    text: str, names: list[str], rows: list[_Row], index: int, counter: int | None
) -> list[float] | Unread:
    try:
        values, counts = _values(rows, index, counter)
    except ValueError as reason:
        return Unread(text, str(reason))
    if counter is not None and "step" not in names[counter].lower():
        for before, after in pairwise(counts):
            if after - before != 1:
                gap = (
                    f"its {names[counter] or 'first column'} goes from {before:g} to {after:g}, "
                    "and the scheduler takes one value at each of its steps."
                )
                return Unread(text, gap, {"Take them one after another": values})
    return values


def _values(rows: list[_Row], index: int, counter: int | None) -> tuple[list[float], list[float]]:
    """A column in the order of its epochs, and those. Loggers leave cells empty between them."""
    values, counts = [], []
    for number, cells in rows:
        if not (cell := cells[index]):
            continue
        if not _is_number(cell) or not abs(value := float(cell.rstrip("%"))) <= 1e30:
            raise ValueError(f"{quote(cell)} on line {number} is not a finite number.")
        values.append(value)
        if counter is not None and re.fullmatch(_NUMBER, cells[counter]):
            counts.append(float(cells[counter]))
    if not 0 < len(values) <= MAX_METRIC_VALUES:
        raise ValueError(
            f"it has {len(values):,} values, and must have 1 to {MAX_METRIC_VALUES:,}."
        )
    if len(counts) == len(values) and counts[0] > counts[-1] and counts == sorted(counts)[::-1]:
        return values[::-1], counts[::-1]
    return values, counts
