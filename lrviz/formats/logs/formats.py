"""The formats of logs, and reading any column from one."""

from lrviz.formats.context import Reading, Report
from lrviz.formats.document import Document
from lrviz.formats.logs import events, records, table
from lrviz.formats.logs.columns import Table, Wanted, is_rate
from lrviz.formats.spec import Format
from lrviz.formats.syntax import python, structured


def read_columns(document: Document, wanted: Wanted, report: Report) -> Table | None:
    """The wanted columns, if it is a log of any format."""
    if document.events:
        return events.read(document.events, wanted, report)
    return records.read(document.text, wanted, report) or table.read(document.text, wanted, report)


def _read_table(document: Document, reading: Reading) -> Table | None:
    # Code or a config with a mistake in it may have two lines that pass for a table.
    is_other = python.seems_python(document.text) or structured.seems_structured(document.text)
    found = table.read(document.text, is_rate, reading.report)
    return found if found and (found.series or not is_other) else None


def _may_be_a_log(document: Document, _: Reading) -> bool:
    """Only reading tells: a log has no keys of its own."""
    return bool(document.text) and not document.text.isspace() and not document.is_notebook


EVENTS = Format(
    "TensorBoard events",
    lambda document, _: bool(document.events),
    lambda document, reading: events.read(document.events, is_rate, reading.report),
)
RECORDS = Format(
    "JSON records",
    _may_be_a_log,
    lambda document, reading: records.read(document.text, is_rate, reading.report),
)
TABLE = Format("a table", _may_be_a_log, _read_table)
