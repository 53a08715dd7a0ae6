"""The peak memory of the server, the command and each worker, on the heaviest workspaces."""

import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import lrviz
from lrviz.model.limits import MAX_GROUPS, MAX_SCHEDULES, MAX_STEPS
from tests.benchmarks.tracing import MISSED
from tests.support.app import free_port, streamlit_run
from tests.support.designs import data
from tests.support.visitor import visiting

MOST_BYTES, MOST_WORKER_BYTES = 1e9, 2e9
VISITORS = 2
TABS = ("Checks", "Forecast", "Values", "Optimizer")
PATIENCE_SECONDS = 900


def designed(peak):
    return {"peak_lr": peak, "warmup": {"length": "5%"}, "phases": [{"shape": "cosine"}]}


def of_keras(peak):
    """It ends early, so there is a fix to try as well."""
    args = {"initial_learning_rate": peak, "decay_steps": MAX_STEPS // 2}
    return {"call": "keras.optimizers.schedules.CosineDecay", "args": args}


def heaviest(schedule, backends, peak=1e-3):
    groups = [
        {"name": f"g{n}", "match": [f"g{n}"], "lr_scale": 1 / (n + 2)} for n in range(MAX_GROUPS)
    ]
    schedules = [
        {"name": f"s{n}", "optimizer": {"groups": groups}} | schedule(peak / (n + 1))
        for n in range(MAX_SCHEDULES)
    ]
    view = {"view": {"backends": backends}}
    return lrviz.Workspace.from_data(data(*schedules, run={"steps": MAX_STEPS}) | view)


@contextmanager
def peaks_of(pid):
    """Yields the most resident bytes seen so far of the process, and of any one of its workers."""
    process, peaks, done = psutil.Process(pid), [0, 0], threading.Event()

    def watch():
        while not done.wait(0.02):
            with suppress(psutil.Error):
                peaks[0] = max(peaks[0], process.memory_info().rss)
                peaks[1] = max([peaks[1], *(x.memory_info().rss for x in process.children())])

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peaks
    finally:
        done.set()


def served(workspaces, tabs=TABS):
    """Each has a visitor, who waits for the verdict and then opens the tabs."""

    def visit(workspace):
        with visiting(server.url, workspace, PATIENCE_SECONDS) as visitor:
            visitor.until("too long to hold at once")
            for tab in tabs:
                visitor.open_tab(tab).until("too long to hold at once")
        assert not visitor.errors, visitor.errors

    with (
        streamlit_run(free_port()) as server,
        peaks_of(server.pid) as peaks,
        ThreadPoolExecutor(len(workspaces)) as threads,
    ):
        list(threads.map(visit, workspaces))
    return peaks


def commanded(workspace, *words):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "heaviest.json")).write_text(lrviz.export(workspace, "json"))
        command = [sys.executable, "-m", "lrviz", words[0], str(path), *words[1:]]
        with (
            subprocess.Popen(command, stdout=subprocess.DEVNULL) as process,
            peaks_of(process.pid) as peaks,
        ):
            assert process.wait() in (0, 1)
    return peaks


def rows():
    """Resume is opened on Keras only: torch would step through the run once for each way."""
    keras = [heaviest(of_keras, ["keras", "optax"], 1e-3 * (n + 1)) for n in range(VISITORS)]
    measures = {
        "the server, designed schedules": lambda: served([heaviest(designed, ["torch", "keras"])]),
        f"the server, {VISITORS} visitors with Keras schedules": lambda: served(
            keras, [*TABS, "Resume"]
        ),
        "`lrviz check`, Keras schedules": lambda: commanded(keras[0], "check"),
        "`lrviz forecast`, Keras schedules": lambda: commanded(keras[0], "forecast"),
    }
    for label, measure in measures.items():
        own, worker = measure()
        is_missed = own >= MOST_BYTES or worker >= MOST_WORKER_BYTES
        yield (
            f"Heaviest workspace: {label}",
            f"{own / 1e6:,.0f} MB",
            f"its largest worker: {worker / 1e6:,.0f} MB",
            "",
            "under 1 GB, and 2 GB a worker" + MISSED * is_missed,
        )
