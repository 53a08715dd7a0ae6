"""transformers' TrainingArguments: in a config, as flags, or in a model card."""

from lrviz.formats.configs.trainer import finder, writer
from lrviz.formats.configs.trainer.reader import LABEL
from lrviz.formats.spec import Format, Writer, command_format, config_format

FORMAT = config_format(
    LABEL,
    finder.claims,
    finder.read,
    Writer(
        target="trainer", label=LABEL, extension="yaml", write=writer.write, convert=writer.convert
    ),
)
COMMAND = command_format(LABEL, finder.claims_command, finder.read_command)
CARD = Format("a model card", finder.claims_card, finder.read_card)
