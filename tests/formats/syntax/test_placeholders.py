import pytest
import yaml
from omegaconf import OmegaConf

import lrviz
from lrviz.formats import read
from lrviz.formats.context import Missing, Values
from lrviz.formats.loader import Source, open_together

CONFIG = """\
stage: 3
stage-1: 0.25
base-lr: 0.5
which: base-lr
digit: '7'
rates: [0.125, {late: '${..0}'}, {'7': 0.75}]
max_steps: 10
learning_rate: """


def rate(text, **values):
    return read(text, values=values).timeline().native.lr


@pytest.mark.parametrize(
    "written",
    [
        "${stage-1}",
        "${base-lr}",
        "${ .base-lr }",
        "${${which}}",
        "${rates[0]}",
        "${rates.1.late}",
        "${rates.2.${digit}}",
        "${stage}e-4",
        "${oc.env:NO_SUCH_RATE,${base-lr}}",
        "${oc.env:stage,'0.1'}",
    ],
)
def test_a_config_gives_the_rate_that_omegaconf_gives(written):
    text = CONFIG + written
    assert rate(text) == float(OmegaConf.create(yaml.safe_load(text)).learning_rate)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("run --max_steps 10 --learning_rate ${stage-1}", 1),
        ("stage=3\nrun --max_steps 10 --learning_rate ${stage-1}", 3),
        ("learning_rate=0.5\nrun --max_steps 10 --learning_rate $learning_rate", 0.5),
        (CONFIG + "${LR:-0.5}", 0.5),
        (CONFIG + "$stage", 3),
    ],
)
def test_a_shells_forms_stay_the_shells(text, expected):
    assert rate(text) == expected


def test_a_config_under_a_command_keeps_its_own_syntax():
    command = Source("run.sh", "train sft.yaml max_steps=${N-7}")
    opened = open_together([command, Source("sft.yaml", CONFIG + "${stage-1}")], Values())
    assert (opened.timeline().native.lr, opened.timeline().total) == (0.25, 7)


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("${peak-lr}", "peak-lr"),
        ("${oc.env:PEAK}", "PEAK"),
        ("$PEAK", "PEAK"),
        ("${registered:1}", "learning_rate"),
        ("${eval:2 ** (-3)}", "learning_rate"),
        ("${learning_rate}", "learning_rate"),
    ],
)
def test_the_environment_and_resolvers_are_asked_for_and_never_used(written, name, monkeypatch):
    monkeypatch.setenv("PEAK", "0.9")
    OmegaConf.register_new_resolver("registered", lambda _: 0.9)
    try:
        with pytest.raises(Missing) as missing:
            read(CONFIG + written)
    finally:
        OmegaConf.clear_resolver("registered")
    assert [question.name for question in missing.value.questions] == [name]
    assert rate(CONFIG + written, **{name: 0.5}) == 0.5


def chain(first, link, count=30):
    links = (f"a{n + 1}: {link.replace('#', f'${{a{n}}}')}\n" for n in range(count))
    return f"a0: {first}\n{''.join(links)}{CONFIG}${{a{count}}}"


@pytest.mark.parametrize(
    "text",
    [
        chain("xx", "'####'", 20),
        chain("''", "'####'", 20),
        chain("[1]", "['#', '#', '#']", 20),
        chain("1", "'#'", 1000),
        CONFIG + "${" * 1000 + "a" + "}" * 1000,
        CONFIG + "${env:" + "," * 3900 + "}",
    ],
    ids=["text", "empty text", "lists", "a long chain", "nested", "empty arguments"],
)
def test_expansion_is_bounded(text):
    with pytest.raises(lrviz.InputError, match="expand too far"):
        read(text)
