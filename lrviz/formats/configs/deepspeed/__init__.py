"""DeepSpeed's JSON config, whose scheduler is one of its own or one of torch's."""

from dataclasses import replace

from lrviz.formats.configs.deepspeed import reader, writer
from lrviz.formats.spec import Writer, config_format
from lrviz.libraries.deepspeed.planner import REACH

_WRITER = Writer(
    "deepspeed", "DeepSpeed", "json", writer.write, reach=REACH, conditions=writer.conditions
)
_ALONE = config_format("a DeepSpeed config", reader.claims, reader.read, _WRITER)
FORMAT = replace(_ALONE, is_part=_ALONE.claims)  # of the Trainer arguments that are opened with it
