"""DeepSpeed's JSON config, whose scheduler is one of its own or one of torch's."""

from dataclasses import replace

from lrviz.formats.configs.deepspeed import reader, writer
from lrviz.formats.spec import Writer, config_format
from lrviz.libraries.deepspeed.planner import REACH

_WRITER = Writer(
    target="deepspeed",
    label="DeepSpeed",
    extension="json",
    write=writer.write,
    reach=REACH,
    conditions=writer.conditions,
)
FORMAT = replace(
    config_format(
        "a DeepSpeed config", lambda top: reader.is_config(top.data), reader.read, _WRITER
    ),
    is_part=lambda document, _: reader.is_config(document.config),
)
