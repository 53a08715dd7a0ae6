"""Trains through DeepSpeed's engine, alone or under Trainer, on the CPU and without lrviz.

Reads a JSON list of cases from the first file, and writes each one's rates or error to the second.
"""

import gc
import json
import os
import re
import sys
import textwrap
from pathlib import Path

os.environ |= {"DS_ACCELERATOR": "cpu", "GLOO_SOCKET_IFNAME": "lo", "TORCHDYNAMO_DISABLE": "1"}
os.environ |= {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1"}

import deepspeed
import torch
import transformers
import yaml


def watched(engine):
    rates = {}  # by update, since ZeRO steps the optimizer once for each group
    engine.basic_optimizer.register_step_pre_hook(
        lambda optimizer, *_: rates.update({engine.global_steps: optimizer.param_groups[0]["lr"]})
    )
    return rates


def rates_used(config, updates, lr_scheduler=None, torch_export=None):
    model = torch.nn.Linear(2, 2)
    given = {"lr_scheduler": lr_scheduler and eval(lr_scheduler)}
    if torch_export:
        exec(torch_export, code := {})
        optimizer = code["build_optimizer"](model)
        given = {"optimizer": optimizer, "lr_scheduler": code["build_scheduler"](optimizer)}
    engine = deepspeed.initialize(
        model=model, model_parameters=model.parameters(), config=config, **given
    )[0]
    rates = watched(engine)
    batch = torch.ones(engine.train_micro_batch_size_per_gpu(), 2, dtype=model.weight.dtype)
    for _ in range(updates * engine.gradient_accumulation_steps()):
        engine.backward(engine(batch).square().mean())
        engine.step()
    return list(rates.values())


class Model(torch.nn.Linear):
    def forward(self, x):
        return {"loss": super().forward(x.to(self.weight.dtype)).square().mean()}


def trainers_rates(config, arguments, code=None, checkpoint=None):
    """`code` is an export, whose docstring has the Trainer to use."""
    names, seen = {"transformers": transformers, "MyTrainer": transformers.Trainer}, []
    if code:
        exec(code, names)
        exec(textwrap.dedent(re.search(r"    class MyTrainer.*\n(     .*\n|\n)+", code)[0]), names)

    class Watch(transformers.TrainerCallback):
        def on_train_begin(self, *_, **__):
            seen.append(watched(trainer.model_wrapped))

    quiet = {"disable_tqdm": True, "dataloader_pin_memory": False, "save_strategy": "no"}
    given = transformers.TrainingArguments(
        ".", deepspeed=config, **quiet | yaml.safe_load(arguments)
    )
    data = [{"x": torch.ones(2)}] * 200
    trainer = names["MyTrainer"](Model(2, 2), given, train_dataset=data, callbacks=[Watch()])
    trainer.train(resume_from_checkpoint=checkpoint)
    return list(seen[0].values())


def main(cases, results):
    # An optional kernel for several processes, which would be compiled first.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    store = torch.distributed.FileStore(f"{results}.store", 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    gc.freeze()  # the engine collects garbage many times as it starts
    outcomes = []
    for case in json.loads(Path(cases).read_text()):
        try:
            outcomes.append((trainers_rates if "arguments" in case else rates_used)(**case))
        except Exception as error:
            outcomes.append(f"{type(error).__name__}: {error}")
    Path(results).write_text(json.dumps(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
