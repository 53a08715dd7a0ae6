"""A long script loses nothing without a word."""

import pytest

from lrviz import InputError
from lrviz.formats import read
from lrviz.formats.context import Reading, Values
from lrviz.formats.document import Document
from lrviz.formats.script import entries
from lrviz.formats.script import knowledge as limits
from lrviz.formats.script.files import Files
from lrviz.formats.script.interpreter import Interpreter
from lrviz.formats.script.knowledge import Knowledge

STEP_LR = "torch.optim.lr_scheduler.StepLR(torch.optim.SGD(p, lr=1), 3)"


def schedule_in(text):
    return read(f"import torch\n{text}", values={"steps": 9, "lr": 1}).timeline()


def test_a_scheduler_class_is_found_after_many_others():
    others = "".join(f"class Layer{index}: pass\n" for index in range(50))
    own = """class Halving(torch.optim.lr_scheduler.LRScheduler):
    def get_lr(self): return [lr * 0.5**self.last_epoch for lr in self.base_lrs]"""
    assert schedule_in(others + own).name == "Halving"


def test_what_a_limit_leaves_out_is_reported():
    functions = "".join(f"def make{index}(): return {STEP_LR}\n" for index in range(41))
    ignored = " ".join(schedule_in(functions).meta["read"]["ignored"])
    assert "make40(), past the limit" in ignored
    assert "The schedules after the first 16" in ignored


def work_for(text):
    """The statements and calls that the analysis goes through."""
    document, reading = Document("", text), Reading("", Values({"steps": 9}))
    knowledge = Knowledge(reading)
    entries.analyse(Interpreter(knowledge, Files(document, reading)))
    return knowledge.work[0]


def diamonds(depth):
    text = "class A0:\n    def __init__(self): self.size = 3\n"
    for n in range(depth):
        text += f"class B{n}(A{n}): pass\nclass C{n}(A{n}): pass\n"
        text += f"class A{n + 1}(B{n}, C{n}):\n    def f(self): return super().f()\n"
    return f"{text}size = A{depth}().size\n"


def doubling_calls(depth):
    calls = "".join(f"def f{n + 1}(x): return f{n}(x) + f{n}(x)\n" for n in range(depth))
    return f"def f0(x): return x\n{calls}f{depth}(1)\n"


def nested_loops(depth):
    loops = "".join(f"{' ' * n}for i{n} in range(99):\n{' ' * n} c{n} += 1\n" for n in range(depth))
    return "".join(f"c{n} = 0\n" for n in range(depth)) + loops


@pytest.mark.parametrize("script", [diamonds, doubling_calls, nested_loops])
def test_no_shape_of_script_makes_the_work_exponential(script):
    assert work_for(script(18)) < 12 * work_for(script(9))
    assert schedule_in(f"{script(18)}{STEP_LR}").name == "StepLR"


@pytest.mark.parametrize(
    "text",
    [
        "x = (1, 2)\n" + "x = (x, x)\n" * 60,
        "x = 'ab'\n" + "x /= x\n" * 60,
        "import os\nx = 'ab'\n" + "x = os.path.join(x, x)\n" * 60,
        "x = (((1,) * 5000,) * 5000,) * 5000 == (((1,) * 5000,) * 5000,) * 5000",
        "x = 1.5 in range(10**18), range(10**18).index(1.5)",
        "x = round(1, ndigits=-10**9)",
        "import math\nx = math.prod([10**1000] * 5000), math.prod(('ab', 10**12))",
    ],
    ids=lambda text: text[-25:],
)
def test_no_computation_on_constants_holds_up_the_server(text):
    assert schedule_in(f"{text}\n{STEP_LR}").name == "StepLR"


def test_the_analysis_has_a_time_limit(monkeypatch):
    monkeypatch.setattr(limits, "_MOST_SECONDS", -1)
    with pytest.raises(InputError, match="too large to analyse"):
        schedule_in(STEP_LR)
