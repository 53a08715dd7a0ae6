"""Keras's serialised schedules and optimizers: as JSON, as a printed dict, or in a model card."""

from functools import partial

from lrviz.formats.configs.keras import reader, writer
from lrviz.formats.spec import Format, Writer, config_format, convert_to

FORMAT = config_format(
    "a serialised Keras schedule",
    reader.claims,
    reader.read,
    Writer(
        target="keras-json",
        label="Keras JSON",
        extension="json",
        write=writer.write,
        convert=partial(convert_to, "keras"),
        note="It holds no optimizer.",
    ),
)
PRINTED = Format(FORMAT.kind, reader.is_printed, reader.read_card)
CARD = Format("a model card", reader.is_card, reader.read_card)
