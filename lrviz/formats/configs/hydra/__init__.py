"""Configs that name their classes: Hydra's `_target_`, or LightningCLI's `class_path`."""

from functools import partial

from lrviz.formats.configs.hydra import reader, writer
from lrviz.formats.spec import Format, Writer, convert_to

_CONVERT = partial(convert_to, "torch")
FORMAT = Format(
    "a Hydra or LightningCLI config",
    reader.claims,
    reader.read,
    Writer("hydra", "Hydra", "yaml", writer.write, convert=_CONVERT, optimizers="torch"),
    is_part=lambda document, _: reader.role_of(document.config) is not None,
)
