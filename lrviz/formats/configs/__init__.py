"""The configs of five trainers with schedules of their own. Each module reads and writes one."""

from typing import Protocol

from lrviz.formats.configs import aws, graphcore, modelscope, pyannote, sagemakercv
from lrviz.formats.configs.section import Section
from lrviz.model.fields import Data
from lrviz.model.timeline import Timeline


class Trainer(Protocol):
    LABEL: str
    EXTENSION: str
    REACH: str  # the curves that it can make
    NOTE: str  # what its config leaves out

    def read(self, top: Section) -> Data | None:
        """A workspace's data, or None if the config is not this trainer's."""

    def write(self, timeline: Timeline) -> str:
        """The nearest config. The caller reads it back and compares the curves."""


TRAINERS: dict[str, Trainer] = {
    "sagemakercv": sagemakercv,
    "modelscope": modelscope,
    "aws": aws,
    "pyannote": pyannote,
    "graphcore": graphcore,
}
