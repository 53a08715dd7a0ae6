"""`make bench`: lrviz's traces beside their baselines, measured in one run."""

import itertools
import os
import platform
import re
import statistics
import sys
import time

import lrviz
from tests.support.app import App, chromium, free_port, serving
from tests.support.designs import workspace

STEPS = 1_000_000
EAGER_STEPS = 300
REPEATS = 3
DESIGNS = {
    "warmup and cosine": [{"shape": "cosine", "to": "10%"}],
    "warmup, stable, 1 - sqrt": [
        {"shape": "constant"},
        {"shape": "one_minus_sqrt", "length": "20%"},
    ],
}
_peaks = itertools.count(1)


def design(phases, steps=STEPS):
    """Each call has another peak, so that no trace comes from the cache."""
    peak = next(_peaks) * 1e-4
    return workspace(run={"steps": steps}, peak_lr=peak, warmup={"length": "5%"}, phases=phases)


def seconds(work):
    def once():
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(REPEATS))


def exported(phases, target):
    code = {"__name__": "export"}
    exec(lrviz.export(design(phases), target), code)
    return code


def torch_row(name, phases):
    import torch

    code = exported(phases, "torch")

    def step_alone():
        optimizer = torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], lr=code["PEAK_LR"])
        scheduler = code["build_scheduler"](optimizer)
        optimizer.step()
        for _ in range(STEPS):
            scheduler.step()

    ours, baseline = seconds(lambda: lrviz.trace(design(phases))), seconds(step_alone)
    ratio = ours / baseline
    figures = f"{ours:.2f} s | `scheduler.step()` alone: {baseline:.2f} s | {ratio:.2f} × its time"
    return f"torch, {name} | {figures} | at most 1.3 ×", ratio <= 1.3


def keras_row(name, phases):
    schedule = exported(phases, "keras")["build_schedule"]()
    sample = range(0, STEPS, STEPS // EAGER_STEPS)
    baseline = seconds(lambda: [float(schedule(step)) for step in sample]) * STEPS / len(sample)
    ours = seconds(lambda: lrviz.trace(design(phases), backend="keras"))
    ratio = baseline / ours
    figures = f"{ours:.2f} s | one eager call a step: {baseline:,.0f} s | {ratio:,.0f} × faster"
    return f"Keras, {name} | {figures} | at least 1,000 ×", ratio >= 1000


def server_row():
    port = free_port()
    command = [sys.executable, "-X", "importtime", "-m", "lrviz", "--no-browser", f"--port={port}"]
    with serving(*command, port=port) as server, chromium() as browser:
        App(browser, server.url).open().export("Keras")
        imported = set(re.findall(r"\| +(\w+)$", server.log(), flags=re.MULTILINE))
    assert "streamlit" in imported, "the server's imports were not logged"
    frameworks = sorted(imported & {"torch", "keras", "tensorflow", "transformers", "optax", "jax"})
    found = ", ".join(frameworks) or "none"
    return f"Frameworks that the server imports | {found} | | | none", not frameworks


def main():
    os.environ.update(KERAS_BACKEND="tensorflow", TF_CPP_MIN_LOG_LEVEL="3")
    for backend in ("torch", "keras"):
        lrviz.trace(design([], steps=10), backend=backend)  # loading is not tracing
    rows = [row(*each) for row in (torch_row, keras_row) for each in DESIGNS.items()]
    rows.append(server_row())
    print(f"\n{STEPS:,} steps, median of {REPEATS}, {os.cpu_count()} {platform.machine()} cores\n")
    print("| Measure | lrviz | Baseline | Ratio | Target |\n|---|---|---|---|---|")
    for row, is_met in rows:
        print(f"| {row}{'' if is_met else ' (MISSED)'} |")
    return 0 if all(is_met for _, is_met in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
