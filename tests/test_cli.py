import os
import pty
import socket
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import pytest

import lrviz
from lrviz.cli import main

CASES = Path(__file__).with_name("cases")
COSINE = str(CASES / "designed/warmup-cosine.yaml")
GROUPS = str(CASES / "runs/backbone-and-head.yaml")


@pytest.fixture
def run(capsys):
    return lambda *words: (main(words), *capsys.readouterr())


def test_trace(run):
    code, out, err = run("trace", GROUPS, "--backend=keras", "--group=backbone", "--steps=100")
    header, *rows = out.splitlines()
    assert (code, err, header, len(rows)) == (0, "", "step,lr", 100)
    assert [float(cell) for cell in rows[50].split(",")] == pytest.approx([50, 1e-5])


def test_compare_backends(run):
    code, out, _ = run("compare", GROUPS)
    assert code == 0
    assert [line.partition(" (")[0] for line in out.splitlines()] == [
        f"{subject}: torch and {backend} agree at all 500 steps"
        for subject in ('"fine-tune"', '"fine-tune", group "backbone"')
        for backend in ("Keras", "transformers", "optax")
    ]


def test_compare_ports_a_native_schedule_and_says_where_it_cannot(run):
    code, out, _ = run("compare", str(CASES / "native/keras-restarts-41.yaml"))
    assert code == 1
    assert "Keras and torch differ: they part at step 41" in out
    code, out, _ = run("compare", str(CASES / "native/torch-lambda.yaml"))
    assert code == 0
    assert out.count("has no equivalent") == 3


def test_a_scheduler_that_raises_prints_its_curve_so_far_and_exits_1(run):
    code, out, err = run("trace", str(CASES / "native/torch-one-cycle.yaml"), "--steps", "400")
    assert (code, len(out.splitlines())) == (1, 1 + 301)
    assert "Tried to step 301 times" in err


def test_compare_files(run, tmp_path):
    assert run("compare", COSINE, COSINE)[0] == 0
    other = tmp_path / "other.yaml"
    other.write_text(Path(COSINE).read_text().replace("to: 10%", "to: 11%"))
    code, out, _ = run("compare", COSINE, str(other))
    assert code == 1
    assert "furthest apart at step 999" in out

    other.write_text(Path(GROUPS).read_text().replace("0.01", "0.1"))
    code, out, _ = run("compare", GROUPS, str(other))
    assert code == 1
    assert ["differ" in line for line in out.splitlines()] == [False, True, True]
    assert "groups differs: backbone (backbone) × 0.01 in" in out


@pytest.mark.parametrize("target", ["torch", "keras", "yaml", "json", "csv"])
def test_export(run, target):
    assert run("export", COSINE, "--to", target) == (
        0,
        lrviz.export(lrviz.load(COSINE), target),
        "",
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["trace", str(CASES / "designed/bad-shape.yaml")], "bad-shape.yaml: schedules[0].phases"),
        (["trace", COSINE, "--steps", "many"], 'steps is "many"'),
        (["trace", COSINE, "--stpes", "5"], 'Did you mean "--steps"?'),
        (["trace", COSINE, "--name", "x"], 'Choose from "warmup-cosine"'),
        (["trace"], "required: FILE"),
        (["export", COSINE, "--to", "yml"], 'Did you mean "yaml"?'),
        (["exprot", COSINE, "--to", "yaml"], 'Did you mean "export"?'),
        (["missing.yaml"], "no such file"),
        (["--port", "70000"], "between 1 and 65535"),
    ],
)
def test_bad_input_exits_2_with_a_message(run, words, message):
    code, out, err = run(*words)
    assert (code, out) == (2, "")
    assert message in err


def test_a_busy_port_is_named(run):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        code, _, err = run("--no-browser", "--port", str(port := busy.getsockname()[1]))
    assert code == 2
    assert f"Cannot listen on port {port}" in err


def test_a_terminal_gets_a_progress_bar_and_a_closed_pipe_no_traceback():
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [sys.executable, "-m", "lrviz", "trace", COSINE, "--steps", "500k"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs) as process:
        os.close(theirs)
        assert process.stdout.readline() == b"step,lr\n"
        process.stdout.close()
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert b"Tracing" in shown
    assert b"Traceback" not in shown
