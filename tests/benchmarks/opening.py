"""`make bench`: the time and memory that opening a log takes, at 10 MB and at 100 MB."""

import itertools
import json
import math
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import lrviz
from tests.support.events import event_record

SIZES = (10**7, 10**8)
MOST_GROWTH = 12
REPEATS = 3


def rows():
    """Without end. No two rates are equal, so that they do not pack well."""
    for step in itertools.count(1):
        rate = 3e-4 * (1.01 + math.cos(step / 2e6)) / 2
        yield {"step": step, "loss": 2 + 1 / step, "grad_norm": math.sin(step), "lr": rate}


def write_csv(file, rows):
    file.write(b"step,loss,grad_norm,lr\n")
    for row in rows:
        file.write(",".join(map(repr, row.values())).encode() + b"\n")


def write_json_lines(file, rows):
    for row in rows:
        file.write(json.dumps(row).encode() + b"\n")


def write_trainer_state(file, rows):
    file.write(b'{"best_global_step": null, "log_history": [\n{"step": 0}')
    for row in rows:
        row["learning_rate"] = row.pop("lr")
        file.write(b",\n" + json.dumps(row, indent=2).encode())
    file.write(b'\n], "max_steps": 5000000}\n')


def write_events(file, rows):
    for row in rows:
        for tag in ("loss", "grad_norm", "lr"):
            file.write(event_record(tag, row["step"], row[tag]))


WRITERS = {
    "CSV": write_csv,
    "JSON Lines": write_json_lines,
    "`trainer_state.json`": write_trainer_state,
    "TensorBoard events": write_events,
}


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def measure_here(path):
    """CPU time, since other work on the machine would add to the clock's."""
    memory, started = psutil.Process().memory_info().rss, time.process_time()
    points = len(lrviz.trace(lrviz.load(path)).lr)
    print(json.dumps([points, time.process_time() - started, peak_memory() - memory]))


def measured(write):
    """Each time in a new process, and the sizes in turn, so that both meet the same load."""
    with tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            with open(Path(folder, str(size)), "wb") as file:
                write(file, itertools.takewhile(lambda _, size=size: file.tell() < size, rows()))
        commands = [[sys.executable, "-m", __spec__.name, f"{folder}/{size}"] for size in SIZES]
        runs = [[json.loads(subprocess.check_output(c)) for c in commands] for _ in range(REPEATS)]
    return np.median(runs, axis=0).tolist()


def main():
    print(
        "\n| Log | Points in 100 MB | CPU time, 10 → 100 MB | Added memory, 10 → 100 MB | Target |"
    )
    print("|---|---|---|---|---|")
    is_met = True
    for name, write in WRITERS.items():
        (_, seconds, memory), (points, more_seconds, more_memory) = measured(write)
        growths = more_seconds / seconds, more_memory / memory
        is_met &= max(growths) <= MOST_GROWTH
        print(
            f"| {name} | {points:,.0f} | {seconds:.2f} → {more_seconds:.2f} s: {growths[0]:.1f} × "
            f"| {memory / 1e6:.0f} → {more_memory / 1e6:.0f} MB: {growths[1]:.1f} × "
            f"| at most {MOST_GROWTH} ×{' (MISSED)' * (max(growths) > MOST_GROWTH)} |",
            flush=True,
        )
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(measure_here(sys.argv[1]) if sys.argv[1:] else main())
