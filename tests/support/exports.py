"""Runs exported code the way a user would: in a fresh process that cannot import lrviz."""

import atexit
import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import lrviz

# It imports the framework once, and forks for each batch, so that none sees what another defined.
_DRIVER = """
import gc, json, os, runpy, sys
gc.disable()
sys.modules["lrviz"] = None
trainer = runpy.run_path(sys.argv[1])
for line in sys.stdin:
    if os.fork():
        print("exit status", os.wait()[1], flush=True)
        continue
    os.dup2(2, 1)
    os.chdir(line.rstrip("\\n"))
    results = {}
    for key, (action, arguments) in json.load(open("actions.json")).items():
        try:
            results[key] = trainer[action](**arguments)
        except Exception as error:
            results[key] = f"{type(error).__name__}: {error}"
    with open("results.json", "w") as file:
        json.dump(results, file)
    os._exit(0)
"""


@cache
def _driver(backend):
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", _DRIVER, Path(__file__).with_name(f"train_{backend}.py")],
        env={**os.environ, "KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": "-1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(process.kill)
    return process


class Batch:
    """Actions of train_<backend>.py that share one process."""

    def __init__(self, backend, folder):
        self.backend, self.folder, self.actions = backend, folder, {}

    def add(self, key, action, workspace, name=None, **arguments):
        path = self.folder / f"export_{len(list(self.folder.glob('*.py')))}.py"
        path.write_text(lrviz.export(workspace, self.backend, name), encoding="utf-8")
        self.actions[key] = action, {"export": str(path), **arguments}

    def run(self):
        """Each action's result, or the text of its exception."""
        (self.folder / "actions.json").write_text(json.dumps(self.actions))
        driver = _driver(self.backend)
        print(self.folder, file=driver.stdin, flush=True)
        assert driver.stdout.readline() == "exit status 0\n"
        return json.loads((self.folder / "results.json").read_text())
