"""A loop's program is checked whenever it is loaded."""

import json

import pytest

import lrviz
from lrviz.formats import read
from lrviz.model.program import Program


def loaded(source, **keys):
    schedule = {"name": "a", "loop": {"source": source}} | keys
    return read(json.dumps({"version": 1, "run": {"steps": 5}, "schedules": [schedule]}))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import os", '"import os" is not allowed'),
        ("x = 1\nopen('f')", 'line 2, the name "open" is not defined'),
        ("__import__('os')", "__import__"),
        ("def __init__(): pass\n__init__()", "not defined"),
        ("__builtins__ = {}", "cannot be assigned"),
        ("().__class__", "__class__"),
        ("().__\uff43lass__", "__class__"),
        ("x = 1\nx._Optimizer__real", "_Optimizer__real"),
        ("torch.load('f')", '"torch.load" is not among'),
        ("torch.optim.SGD.step", "is not among"),
        ("numpy.cos = 1", "is not among|not defined"),
        ("x = numpy", "not defined"),
        ("torch = 1", "cannot be assigned"),
        ("class A(metaclass=dict): pass", "not allowed"),
        ("class A:\n    def __del__(self): pass", "__del__"),
        ("class A:\n    def __getattr__(self, name): pass", "__getattr__"),
        ("@abs\ndef f(): pass", "decorator"),
        ("def f(x: abs(1)): pass", "annotation"),
        ("def f():\n    yield 1", "not allowed"),
        ("try:\n    pass\nfinally:\n    pass", "not allowed"),
        ("match 1:\n    case int(real=x): pass", "not allowed"),
        ("x = f'{1}'", "not allowed"),
        ("x = 1 << 99999999999", "not allowed"),
        ("x = b'a'", "not allowed"),
        ("x = (", "not valid Python"),
        ("x = '\0'", "not valid Python|not text"),
        ("x = " + "-" * 500 + "1", "too deep"),
        ("x = 1\n" * 20_000, "at most"),
        ("keras.optimizers.SGD\ntorch.optim.SGD", "do not run together"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_what_is_outside_the_subset_is_refused_by_name(source, words):
    with pytest.raises(lrviz.InputError, match=words):
        loaded(source)


@pytest.mark.parametrize(
    "keys",
    [
        {"peak_lr": 1},
        {"lr": 1},
        {"optimizer": {"groups": [{"name": "a", "match": "a", "lr_scale": 2}]}},
    ],
)
def test_a_loop_takes_no_keys_of_another_kind(keys):
    with pytest.raises(lrviz.InputError, match="but a loop"):
        loaded("pass", **keys)


def test_the_listing_has_the_users_line_numbers():
    one = Program(source="a = 1\nb = 2\nc = 3", lines=("t.py:9", "", "t.py:120"))
    assert one.listing() == "  9 | a = 1\n    | b = 2\n120 | c = 3"
    assert [one.place(line) for line in (1, 2, 4)] == ["line 9 of t.py", "", ""]
    two = Program(source="a = 1\nb = 2", lines=("t.py:9", "lr.py:3"))
    assert two.listing() == " t.py:9 | a = 1\nlr.py:3 | b = 2"
