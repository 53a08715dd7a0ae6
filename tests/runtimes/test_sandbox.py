"""A checked program reaches nothing that is not listed, and ends within its limits."""

import functools
import os
import random
import sys
import threading
import types

from tests.support import real  # noqa: F401  # isort: skip (it sets the frameworks' environment)

import numpy as np
import pytest

from lrviz.engine.job import Request
from lrviz.engine.pool import shared_pool
from lrviz.engine.tracer import run_program
from lrviz.model.subset import BUILTINS, PLAIN_NAMES, ProgramError, check_program
from lrviz.runtimes import program as runtime
from lrviz.runtimes.program import sandbox, turns
from tests.support.programs import EACH_EPOCH, LR, SGD, fitted_by_keras, program

SEEDS = int(os.environ.get("LRVIZ_SEEDS", "0")) or 1500


@pytest.fixture
def run(monkeypatch):
    """Runs a program in this process, and gives its variables and its error."""
    namespaces, make = [], runtime._namespace
    monkeypatch.setattr(runtime, "IDLE_SECONDS", 0.05)
    monkeypatch.setattr(
        runtime, "_namespace", lambda *a: namespaces.append(make(*a)) or namespaces[-1]
    )

    def run(source):
        try:
            list(runtime.trace({"program": source, "is_open_ended": True}, 100, lambda text: None))
        except Exception as error:
            return namespaces.pop() if namespaces else {}, error
        return namespaces.pop(), None

    return run


@pytest.mark.parametrize(
    "source",
    [
        "(x for x in ()).gi_frame",
        "getattr(abs, '_' + '_self_' + '_')",
        "getattr(lambda: 0, '_' * 2 + 'globals' + '_' * 2)",
        "'{0.real}'.format(1)",
        "numpy.zeros(1).tofile('f')",
        "numpy.zeros(1).ctypes",
        "dict.fromkeys",
        "functools.partial(abs).func",
        "abs.x = 1",
        "x = numpy.zeros(1)\nx.shape = 1",
        "class A: pass\nA.mro()",
        "class A(numpy.sum): pass",
        "class A(dict): pass",
        "class A: pass\nsuper(A, A).__init__",
        "x = collections.Counter\nx.update = 1",
        SGD + "o.state_dict()",
        SGD + "o.register_step_pre_hook(abs)",
        SGD + "o.profile_hook_step += 1",
        f"x = {LR}.StepLR\nx.step(abs)",
        f"x = {LR}.StepLR\nx.step = 1",
        f"{SGD}{LR}.StepLR(o, 1).load_state_dict({{}})",
        f"{SGD}class A({LR}.StepLR):\n    def f(self): return super().state_dict()\nA(o, 1).f()",
    ],
)
def test_an_unlisted_attribute_is_out_of_reach(run, source):
    assert isinstance(run(source)[1], sandbox.Forbidden)


@pytest.mark.parametrize(
    "source",
    [
        "while True: pass",
        "sum(range(10**18))",
        "max(itertools.cycle([1]))",
        "0 in itertools.count(1)",
        "[0 for a in range(10**7) for b in range(10**7) if b < 0]",
        "f = lambda n: n and f(n - 1) + f(n - 1)\nf(99)",
        "def f(n): return n and f(n - 1) + f(n - 1)\nf(99)",
    ],
)
def test_endless_work_is_stopped(run, source):
    threads = threading.active_count()
    assert isinstance(run(source)[1], TimeoutError)
    assert threading.active_count() <= threads


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere the worker is replaced instead")
@pytest.mark.parametrize(
    "source",
    [
        "9**9**9",
        "x = [3]\nwhile True: x[0] *= x[0]",
        "[0] * 10**9",
        "'%2000000000d' % 1",
        "numpy.ones((10**5, 1)) * numpy.ones(10**4)",
    ],
)
def test_a_huge_value_fails_and_the_worker_goes_on(source):
    assert run_program(program(source)).error.startswith("MemoryError")
    assert len(run_program(program(f"{SGD}s = {LR}.StepLR(o, 1)\n{EACH_EPOCH}")).lr) == 30


def test_a_loop_that_makes_no_progress_lets_longer_ones_pass():
    idle = Request.of_program(program("while True: pass"), 1)
    job = shared_pool().want(caller := threading.Event(), [idle])[idle]
    try:
        assert len(run_program(program(f"{SGD}s = {LR}.StepLR(o, 77)\n{EACH_EPOCH}")).lr) == 30
        assert not job.finished.is_set()
    finally:
        shared_pool().release(caller)


def test_the_groups_are_limited_however_they_are_set(run):
    assert "2,000 parameter groups" in str(run(f"{SGD}o.param_groups *= 2001\no.step()")[1])


def test_the_time_to_record_many_groups_counts(run, monkeypatch):
    monkeypatch.setattr(runtime, "MAX_SECONDS", 0.1)
    monkeypatch.setattr(turns, "_TURN_SECONDS", 0.0001)
    start = f"{SGD}g = o.param_groups\no.param_groups = g * 2000\no.step()\n"
    loop = "for i in range(99):\n    o.param_groups = g * (1 + i % 2)\n    o.step()"
    assert "time limit" in str(run(start + loop)[1])


def test_a_verbose_callback_prints_nothing(run, monkeypatch, capsys):
    monkeypatch.setattr(runtime, "IDLE_SECONDS", 60)
    assert run(fitted_by_keras("LearningRateScheduler(lambda epoch: 0.1, 1)"))[1] is None
    assert capsys.readouterr().out == ""


def test_an_errors_text_can_be_shown():
    assert run_program(program("raise ValueError('%c' % 0xD800)")).error == "ValueError: ?"


def test_round_takes_its_keyword(run):
    assert run("x = round(0.126, ndigits=2)")[0]["x"] == 0.13


def test_an_errors_text_is_kept_short(run):
    assert str(run("raise ValueError('x' * 10**6)")[1]) == "x" * 1000


def reachable(roots):
    """All that attributes and items lead to, by any name that the objects have."""
    found, pending = {}, list(roots)
    while pending:
        value = pending.pop()
        if id(value) in found or isinstance(value, int | float | str | np.generic | None):
            continue
        found[id(value)] = value
        if isinstance(value, dict | list | tuple | set):
            pending += [*value, *(value.values() if isinstance(value, dict) else ())]
        for name in dir(value):
            if (member := sandbox._getattr(value, name, None)) is not None:
                pending.append(member)
    return found.values()


def assert_harmless(namespace):
    own = (value for name, value in namespace.items() if not name.startswith("__"))
    for value in reachable(own):
        assert not isinstance(value, types.ModuleType | types.FrameType | types.CodeType)
        assert not any(value is each for each in (type, object, eval, exec, open, getattr))
        assert not (isinstance(value, dict) and value.keys() & {"__builtins__", "__note__"})


@pytest.mark.parametrize(
    "source",
    [
        f"{SGD}a = {LR}.CyclicLR(o, 0.1, 1)\nb = {LR}.LambdaLR(o, abs)\n"
        f"s = {LR}.SequentialLR(o, [a, b], [1])\n{EACH_EPOCH}",
        f"{SGD}s = transformers.get_scheduler('cosine', o, 1, 9)\n{EACH_EPOCH}",
        fitted_by_keras("ReduceLROnPlateau()"),
    ],
    ids=["torch", "transformers", "keras"],
)
def test_the_real_objects_lead_to_nothing_else(run, monkeypatch, source):
    monkeypatch.setattr(runtime, "IDLE_SECONDS", 60)
    namespace, error = run(source)
    assert error is None
    kinds = {type(each) for each in reachable(v for k, v in namespace.items() if k[0] != "_")}
    assert any(issubclass(kind, sandbox.Held) for kind in kinds)
    callables = (types.FunctionType, types.MethodType, types.BuiltinMethodType, functools.partial)
    allowed = (sandbox.Held, dict, list, tuple, set, *callables)
    assert [kind for kind in kinds if not issubclass(kind, allowed)] == []
    assert_harmless(namespace)


ATTRIBUTES = [
    *["append", "get", "items", "copy", "tolist", "shape", "step", "x", "__init__", "__call__"],
    *["__class__", "__globals__", "__self__", "__dict__", "gi_frame", "f_builtins", "mro", "func"],
    *["format", "tofile", "dump", "ctypes", "base", "args", "with_traceback", "fromkeys"],
]
ATOMS = [
    *["a", "b", "A", "f", "0", "3", "0.5", "'x'", "[1, 2]", "{'x': 1}", "A()", "numpy.ones(2)"],
    *["open", "eval", "type", "vars", "numpy", "numpy.load", "torch.load", "__builtins__"],
]
EXPRESSIONS = [
    *["E.N", "E.N", "E.N(E)", "getattr(E, 'N')", "getattr(E, 'N', E)", "E(E)", "E(E, E)", "E()"],
    *["E[E]", "(E + E)", "(E * E)", "(E ** E)", "(E % E)", "[E, *E]", "(lambda a: E)", "L(E)", "L"],
    *["(a for a in E)", "[E for b in E]", "super(E, E).N", "(a := E)", "f'{E}'", "L(E, E)"],
]
STATEMENTS = [
    *["a = E", "b = E", "b = E", "a.N = E", "a.N += E", "for a in E:\n    b = E", "import os"],
    *["def f(a=E):\n    return E", "class A(E):\n    x = E", "with E: pass", "del a", "a[E] = E"],
    "class A:\n    def __call__(a):\n        return super().N",
]


def random_program(rng):
    listed = sorted(BUILTINS | PLAIN_NAMES)

    def filled(text, depth):
        pieces = {
            "E": lambda: (
                filled(rng.choice(EXPRESSIONS), depth + 1)
                if rng.random() < 0.7 - 0.3 * depth
                else rng.choice(ATOMS[: 12 if rng.random() < 0.9 else None])
            ),
            "N": lambda: rng.choice(ATTRIBUTES),
            "L": lambda: rng.choice(listed),
        }
        return "".join(pieces[char]() if char in pieces else char for char in text)

    start = "class A:\n    x = 1\ndef f(a=1):\n    return a\na, b = A(), [f]\n"
    return start + "\n".join(filled(rng.choice(STATEMENTS), 0) for _ in range(rng.randint(1, 2)))


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_random_programs_are_refused_or_harmless(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcomes = {"refused": 0, "forbidden": 0, "raised": 0, "ran": 0}
    for seed in range(SEEDS):
        source = random_program(random.Random(seed))
        try:
            check_program(source)
        except ProgramError:
            outcomes["refused"] += 1
            continue
        namespace, error = run(source)
        kind = "forbidden" if isinstance(error, sandbox.Forbidden) else "raised" if error else "ran"
        outcomes[kind] += 1
        assert_harmless(namespace)
    assert min(outcomes.values()) > SEEDS / 50, outcomes
    assert list(tmp_path.iterdir()) == []
