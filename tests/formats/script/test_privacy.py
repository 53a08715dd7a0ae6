"""A workspace holds no path or key from the script."""

import json

import pytest

from lrviz.formats import read
from lrviz.formats.script.privacy import without_secrets

START = """import argparse, os, torch
p = argparse.ArgumentParser()
p.add_argument("--lr-log", default="/home/ada/runs")
args, key = p.parse_args(), "ada0k3y9Zq81LmX4"
o = torch.optim.SGD([{"params": a, "cache": "~/ada"}], lr=0.1, token="ada")
s = torch.optim.lr_scheduler.StepLR(o, 3)
for e in range(9):
    o.step()
"""


@pytest.mark.parametrize(
    "text",
    [
        START + "    if args.lr_log and upload(key, 's3://ada/b', password='ada'): s.step()",
        START + f"    s.step()\n    if os.path.exists('/home/ada/{'a/' * 60}'): break",
        START + "    o.param_groups[0]['lr'] = {'api_key': 'ada', 'k': key, 3: 0.2}.get(e, 0.1)",
        "from transformers import TrainingArguments\n"
        "TrainingArguments('/home/ada', max_steps=9, deepspeed='/home/ada/ds.json')",
    ],
    ids=["test", "long test", "table", "trainer"],
)
def test_paths_and_keys_stay_out_of_a_workspace(text):
    assert "ada" not in json.dumps(read(text).to_data()).replace("adam", "")


def test_names_are_kept_and_equal_texts_stay_equal():
    kept = "f('val/top1_accuracy', \"it's\", 'CosineAnnealingWarmRestarts', 'triangular2', '')"
    assert without_secrets(kept) == kept
    assert without_secrets("'/a/b', '/a/c', '/a/b'") == "'hidden 1', 'hidden 2', 'hidden 1'"
    assert without_secrets("token = 'a'; 'a' == token") == "token = 'hidden 1'; 'hidden 1' == token"
