"""transformers' TrainingArguments: in a config, as flags, or in a model card."""

from lrviz.formats.configs.trainer import finder, writer
from lrviz.formats.configs.trainer.reader import LABEL
from lrviz.formats.spec import Format, Writer, command_format, config_format

_WRITER = Writer("trainer", LABEL, "yaml", writer.write, convert=writer.convert)
FORMAT = config_format(LABEL, finder.claims, finder.read, _WRITER)
COMMAND = command_format(LABEL, finder.claims_command, finder.read_command)
CARD = Format("a model card", finder.claims_card, finder.read_card)
