"""Keras's serialised schedules and optimizers: as JSON, as a printed dict, or in a model card."""

from functools import partial

from lrviz.formats.configs.keras import reader, writer
from lrviz.formats.spec import Format, Writer, config_format, convert_to

_CONVERT, _NOTE = partial(convert_to, "keras"), "It holds no optimizer."
_WRITER = Writer("keras-json", "Keras JSON", "json", writer.write, convert=_CONVERT, note=_NOTE)
FORMAT = config_format("a serialised Keras schedule", reader.claims, reader.read, _WRITER)
PRINTED = Format(FORMAT.kind, reader.is_printed, reader.read_card)
CARD = Format("a model card", reader.is_card, reader.read_card)
