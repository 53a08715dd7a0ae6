"""A new format needs only its record and a line in the registry."""

import pytest

import lrviz
from lrviz.formats import read, registry
from lrviz.formats.configs.section import REQUIRED
from lrviz.formats.context import Missing, Values, workspace_data
from lrviz.formats.loader import Source, open_together
from lrviz.formats.spec import Format, config_format
from lrviz.model.quantities import parse_peak


def flat(rate):
    return workspace_data({}, name="flat", peak_lr=rate)


def read_with_its_parts(document, reading):
    parts = [each for each in reading.others if each.text.startswith("part")]
    reading.taken.update(parts)
    return flat(sum(float(each.text.split()[1]) for each in (document, *parts)))


FLAT = config_format(
    "a Flat config",
    lambda top: "flat_rate" in top.data,
    lambda top: flat(top.get("flat_rate", parse_peak, REQUIRED)),
)
SPLIT = Format(
    "a split program",
    lambda document, _: document.text.startswith("main"),
    read_with_its_parts,
    is_part=lambda document, _: document.text.startswith("part"),
)


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setattr(registry, "FORMATS", (FLAT, SPLIT, *registry.FORMATS))


def test_a_new_config_gets_placeholders_questions_and_a_report():
    text = "base: 0.5\nflat_rate: ${base}"
    with pytest.raises(Missing, match="no length"):
        read(text)
    timeline = read(text, values={"steps": 7}).timeline()
    assert (timeline.peak, timeline.total) == (0.5, 7)
    assert timeline.read_report.origin == "a Flat config"
    assert timeline.read_report.found == {"flat_rate": "0.5"}
    with pytest.raises(lrviz.InputError, match='flat_rate is "high"'):
        read("flat_rate: high")


@pytest.mark.parametrize("order", [1, -1])
def test_a_format_can_take_several_files_as_one(order):
    sources = [Source("a", "part 0.25"), Source("b", "part 0.125"), Source("c", "main 0.5")]
    [timeline] = open_together(sources[::order], Values({"steps": 7})).timelines.values()
    assert (timeline.peak, timeline.read_report.origin) == (0.875, "c, as a split program")
