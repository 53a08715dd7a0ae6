"""Runs exported code the way a user would: in a fresh process that cannot import lrviz."""

import json
import os
import subprocess
import sys
from pathlib import Path

import lrviz

_DRIVER = """
import json, runpy, sys
sys.modules["lrviz"] = None
trainer = runpy.run_path(sys.argv[1])
results = {}
for key, (action, arguments) in json.load(open(sys.argv[2])).items():
    try:
        results[key] = trainer[action](**arguments)
    except Exception as error:
        results[key] = f"{type(error).__name__}: {error}"
json.dump(results, open(sys.argv[3], "w"))
"""


class Batch:
    """Actions of train_<backend>.py that share one process, since a framework loads slowly."""

    def __init__(self, backend, folder):
        self.backend, self.folder, self.actions = backend, folder, {}

    def add(self, key, action, workspace, name=None, **arguments):
        path = self.folder / f"export_{len(list(self.folder.glob('*.py')))}.py"
        path.write_text(lrviz.export(workspace, self.backend, name), encoding="utf-8")
        self.actions[key] = action, {"export": str(path), **arguments}

    def run(self):
        """Each action's result, or the text of its exception."""
        trainer = Path(__file__).with_name(f"train_{self.backend}.py")
        given, results = self.folder / "actions.json", self.folder / "results.json"
        given.write_text(json.dumps(self.actions))
        done = subprocess.run(
            [sys.executable, "-c", _DRIVER, trainer, given, results],
            cwd=self.folder,
            env={**os.environ, "KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": "-1"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(results.read_text())
