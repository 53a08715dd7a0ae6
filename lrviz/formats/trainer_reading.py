"""Reads transformers' TrainingArguments, also as TRL, LLaMA-Factory and axolotl spell them."""

import math
import re
from functools import partial
from typing import Any

from lrviz.formats import deepspeed_config, structured
from lrviz.formats.reading import (
    Missing,
    Question,
    Reading,
    ask_for_steps,
    given,
    parse_value,
    together,
    unmodelled,
    workspace_data,
)
from lrviz.formats.section import Section
from lrviz.formats.shell import Command
from lrviz.model.catalog import GET_SCHEDULER, METRIC_TYPES, TORCH, TRANSFORMERS_TYPES
from lrviz.model.errors import refuse
from lrviz.model.fields import Data, parse_flag
from lrviz.model.quantities import parse_amount, parse_count, parse_number, parse_peak, parse_whole
from lrviz.model.run import Run

LABEL = "Trainer arguments"

_OWN_KEYS = {"lr_scheduler_type", "num_train_epochs", "per_device_train_batch_size"}
_SHARED_KEYS = {"warmup_steps", "warmup_ratio", "max_steps", "output_dir"}
_AXOLOTL_KEYS = {"base_model", "micro_batch_size", "num_epochs", "lr_scheduler"}
_AXOLOTL_SHAPES = ("cosine_min_lr_ratio", "cosine_constant_lr_ratio", "lr_quadratic_warmup")
_DEVICE_FLAGS = ("nproc_per_node", "num_gpus", "num_processes")
_CARD_KEYS = {
    "lr_scheduler_warmup_ratio": "warmup_ratio",
    "lr_scheduler_warmup_steps": "warmup_steps",
    "training_steps": "max_steps",
    "num_epochs": "num_train_epochs",
    "train_batch_size": "per_device_train_batch_size",
    "num_devices": "devices",
}


def _is_trainers(data: Any) -> bool:
    if not isinstance(data, dict):
        return False
    has_rate = "learning_rate" in data and not isinstance(data["learning_rate"], dict)
    return bool(
        data.keys() & _OWN_KEYS or (has_rate and data.keys() & (_SHARED_KEYS | _AXOLOTL_KEYS))
    )


def read(top: Section) -> Data | None:
    """At the top of a config, or in one section of it, such as training_args."""
    if _is_trainers(top.data):
        return read_arguments(top)
    inner = next((key for key, value in top.data.items() if _is_trainers(value)), None)
    return None if inner is None else read_arguments(top.section(inner))


def read_commands(commands: list[Command], reading: Reading) -> Data | None:
    """A schedule for each that trains, on a run of its own."""
    training = [command for command in commands if _is_trainers(command.flags)]
    return together([partial(_read_command, command) for command in training], reading, LABEL)


def _read_command(command: Command, reading: Reading) -> Data:
    flags = Section(command.flags, reading, root=command.variables)
    devices = next(filter(None, (_count_of(flags, key) for key in _DEVICE_FLAGS)), None)
    if devices and "num_processes" not in flags.data:
        devices *= _count_of(flags, "nnodes") or _count_of(flags, "num_nodes") or 1
    return read_arguments(flags, devices, is_axolotl=False)


def _count_of(flags: Section, key: str) -> int | None:
    count = flags.optional(key, parse_value)
    return count if type(count) is int and count > 0 else None  # it may also be "gpu" or "1:4"


def read_card(text: str, reading: Reading) -> Data | None:
    """The list of hyperparameters in a model card that Trainer wrote."""
    items = dict(re.findall(r"(?m)^ *[-*] (\w+): *(.*\S)", text))
    if "lr_scheduler_type" not in items:
        return None
    card = Section({_CARD_KEYS.get(key, key): value for key, value in items.items()}, reading)
    reading.report.assumed.append("It has no lr_scheduler_kwargs, which a model card leaves out.")
    return read_arguments(card, card.optional("devices", parse_count), is_axolotl=False)


def read_arguments(
    section: Section,
    devices: int | None = None,
    is_axolotl: bool | None = None,
    default_rate: float | None = 5e-5,
) -> Data:
    """Without a `default_rate`, a missing learning_rate is asked for."""
    if is_axolotl is None:
        keys = section.data.keys()
        is_axolotl = bool(keys & _AXOLOTL_KEYS and not keys & _OWN_KEYS)
    return _Arguments(section, is_axolotl, devices, default_rate).workspace()


class _Arguments:
    def __init__(
        self, section: Section, is_axolotl: bool, devices: int | None, default_rate: float | None
    ) -> None:
        self.section, self.is_axolotl, self.report = section, is_axolotl, section.reading.report
        self.type_key = "lr_scheduler" if is_axolotl else "lr_scheduler_type"
        section.require(
            "learning_rate",
            self.type_key,
            "lr_scheduler_kwargs",
            "warmup_steps",
            "max_steps",
            *_AXOLOTL_SHAPES * is_axolotl,
        )
        self.lr = section.get("learning_rate", parse_peak, None if is_axolotl else default_rate)
        if self.lr is None:
            question = Question("learning_rate", "the peak rate")
            raise Missing("It leaves learning_rate to its trainer's own default.", question)
        self.run = self._run(devices)
        self.total, self.is_total_given = self._total()
        self.warmup = self._axolotl_warmup() if is_axolotl else self._warmup()

    def workspace(self) -> Data:
        reading = self.section.reading
        config = self.section.data.get("deepspeed")
        name, schedule = LABEL, None
        if isinstance(config, dict) or reading.deepspeed is not None:
            reading.took_deepspeed |= not isinstance(config, dict)
            top = Section(config if isinstance(config, dict) else reading.deepspeed, reading)
            automatic = {
                "lr": self.lr,
                "warmup_max_lr": self.lr,
                "warmup_num_steps": max(1, self.warmup),
                "total_num_steps": self.total,
            }
            if schedule := deepspeed_config.scheduler_in(top, automatic):
                name = schedule["call"].rpartition(".")[2]
                self.report.ignored.append(f"{self.type_key}: DeepSpeed's scheduler replaces it.")
                self.section.seen.add(self.type_key)
        elif isinstance(config, str):
            self.report.ignored.append(
                f"The DeepSpeed config {config[-80:]}, which was not opened with this. "
                "If it has a scheduler, that one is used instead."
            )
        if schedule is None:
            name, schedule = self._schedule()
        optimizer = self._optimizer()
        self.section.report_unread()
        run = self.run.to_data() | {"steps": self.total}
        return workspace_data(run, name=name, **schedule, **optimizer)

    def _run(self, devices: int | None) -> Run:
        section, size = (
            self.section,
            "micro_batch_size" if self.is_axolotl else "per_device_train_batch_size",
        )
        own = given(
            batch_size=section.optional(size, parse_count),
            accumulation=section.optional("gradient_accumulation_steps", parse_count),
            drop_last=section.optional("dataloader_drop_last", parse_flag) or None,
            devices=devices,
        )
        users = {
            k: v
            for k, v in section.reading.run.to_data().items()
            if k not in ("steps", "epochs", "tokens")
        }
        if "dataset_size" in users and "steps_per_epoch" not in users:
            section.require(size, "gradient_accumulation_steps")
            if "batch_size" not in own | users:
                own["batch_size"] = section.get(size, parse_count, 1 if self.is_axolotl else 8)
            if "devices" not in own | users:
                self.report.assumed.append("It runs on one device.")
            if section.data.get("packing") or section.data.get("sample_packing"):
                self.report.assumed.append("dataset_size counts the sequences after packing.")
        return Run.from_data(own | users)

    def _total(self) -> tuple[int, bool]:
        """The scheduler's total, and whether the file gives it."""
        section, users = self.section, self.section.reading.run
        if (steps := section.get("max_steps", parse_whole) or 0) > 0:
            return steps, True
        key, default = ("num_epochs", 1) if self.is_axolotl else ("num_train_epochs", 3)
        if users.length and not (self.run.epoch_steps and section.data.get(key) is not None):
            section.seen.add(key)
            if users.length.unit == "steps" or self.run.per_step(users.length.unit):
                return users.over(self.run).total, False
        epochs = users.epochs or section.get(key, parse_amount, default)
        if self.run.epoch_steps:
            return math.ceil(epochs * self.run.epoch_steps), True
        if users.tokens:
            raise ask_for_steps()
        raise Missing(
            f"It trains for {epochs:g} epoch{'s' * (epochs != 1)}, but does not say how long an "
            "epoch is. That takes dataset_size and devices, or steps_per_epoch.",
            Question("dataset_size", "the samples in one epoch", may_be_empty=True),
            Question(
                "devices", "how many devices each take a batch", str(self.run.devices or 1), True
            ),
            Question("steps_per_epoch", "or else the updates in one epoch", may_be_empty=True),
        )

    def _from_share(self, length: float) -> int:
        return int(length) if length >= 1 else math.ceil(self.total * length)

    def _warmup(self) -> int:
        length = self.section.get("warmup_steps", parse_number)
        if length:
            return self._from_share(length)
        if (ratio := self.section.get("warmup_ratio", _share)) is None:
            if length is None:
                self.report.assumed.append("It has no warmup, the default.")
            return 0
        steps = math.ceil(self.total * ratio)
        self.report.remarks["warmup-ratio"] = f"warmup_steps: {steps}"
        return steps

    def _axolotl_warmup(self) -> int:
        length = self.section.get("warmup_steps", parse_number)
        if length is None and (ratio := self.section.get("warmup_ratio", _share)) is not None:
            length = int(ratio * self.total)
        elif length is None:
            length = min(int(0.03 * self.total), 100)
            self.report.assumed.append(f"The warmup is axolotl's default: {length} steps.")
        return 2 if length == 1 else self._from_share(length)

    def _options(self) -> Data:
        def parse(value: object) -> Data:
            options = structured.parse(value) if isinstance(value, str) else value
            if not isinstance(options, dict):
                raise ValueError('it must be a mapping, such as {"min_lr_rate": 0.1}.')
            return options

        return dict(self.section.get("lr_scheduler_kwargs", parse) or {})

    def _schedule(self) -> tuple[str, Data]:
        section, options = self.section, self._options()
        kinds = [*TRANSFORMERS_TYPES, *["one_cycle"] * self.is_axolotl]
        kind = section.choice(self.type_key, kinds, "cosine" if self.is_axolotl else "linear")
        if kind == "one_cycle":
            cycle = {"max_lr": self.lr, "total_steps": self.total}
            cycle |= {"pct_start": self.warmup / self.total} | options
            return kind, {"call": f"{TORCH}.OneCycleLR", "args": cycle}
        if kind == "cosine" and self.is_axolotl:
            for key, parse in zip(_AXOLOTL_SHAPES[1:], (parse_number, parse_flag), strict=True):
                if value := section.get(key, parse):
                    raise refuse((*section.path, key), value, "lrviz has no scheduler for that.")
            if floor := section.get("cosine_min_lr_ratio", _share):
                kind, options = "cosine_with_min_lr", {"min_lr_rate": floor}
        if kind == "warmup_stable_decay" and "finetuning_type" in section.data:
            stable = (self.total - self.warmup) // 3
            thirds = {
                "num_stable_steps": stable,
                "num_decay_steps": self.total - self.warmup - stable,
            }
            if thirds.keys() - options.keys():
                self.report.assumed.append("LLaMA-Factory holds the peak for a third of the rest.")
            options = thirds | options
        if options and kind in ("constant", "constant_with_warmup"):
            self.report.ignored.append(f"lr_scheduler_kwargs, which {kind} does not take.")
            options = {}
        args = given(
            name=kind,
            num_warmup_steps=self.warmup,
            num_training_steps=self.total if self.is_total_given else None,
            scheduler_specific_kwargs=options,
        )
        schedule = {"lr": self.lr, "call": GET_SCHEDULER, "args": args}
        return kind, schedule | (self._evaluations() if kind in METRIC_TYPES else {})

    def _evaluations(self) -> Data:
        """Such a scheduler is stepped at each evaluation, which is taken for an epoch."""
        section = self.section
        self.report.assumed.append(
            "The metric is a loss that levels off. Choose another in the form."
        )
        if "epoch" in (section.get("eval_strategy"), section.get("evaluation_strategy")):
            return {"step_every": "epoch"}
        period = section.get("eval_steps", parse_number) or section.get(
            "logging_steps", parse_number, 500
        )
        if (steps := self._from_share(period)) <= 1:
            return {}
        self.report.assumed.append(f"An epoch stands for the {steps:,} steps between evaluations.")
        return {"step_every": "epoch", "run": {"steps_per_epoch": steps}}

    def _optimizer(self) -> Data:
        section = self.section
        name = section.optional("optimizer" if self.is_axolotl else "optim", str) or "adamw"
        settings = {"weight_decay": section.optional("weight_decay", parse_number) or 0.0}
        if name == "sgd":
            return {"optimizer": {"name": name} | settings}
        betas = [section.optional(f"adam_beta{n}", parse_number) for n in (1, 2)]
        if any(beta is not None for beta in betas):
            settings["betas"] = [0.9 if betas[0] is None else betas[0], betas[1] or 0.999]
        settings |= given(epsilon=section.optional("adam_epsilon", parse_number))
        return {"optimizer": settings} | (
            {} if "adamw" in name.lower() else {"meta": unmodelled(name[:60])}
        )


def _share(value: object) -> float:
    if (share := parse_number(value, "a share from 0 to 1")) > 1:
        raise ValueError("it must be a share from 0 to 1.")
    return share
