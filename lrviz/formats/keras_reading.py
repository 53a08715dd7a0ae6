"""Reads a serialised Keras schedule or optimizer, also as a model card prints it."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from lrviz.formats.reading import Reading, given, unmodelled, workspace_data
from lrviz.formats.section import REQUIRED, Section
from lrviz.formats.torch_optimizer import valid_settings
from lrviz.model.catalog import CONSTRUCTORS, CUSTOM, KERAS
from lrviz.model.errors import InputError, quote
from lrviz.model.fields import Data, as_it_is
from lrviz.model.optimizer import OPTIMIZERS
from lrviz.model.quantities import parse_count, parse_number, parse_peak, parse_whole

LABEL = "a serialised Keras schedule"

_CARD_LINE = re.compile(r"^\s*(?:[-*] *)?(?:optimizer: *)?(\{'.*\})\s*$", re.MULTILINE)
_WRAPPERS = ("inner_optimizer", "optimizer", "optimizer_config", "compile_config", "config")


def read_card(text: str, reading: Reading) -> Data | None:
    lines = [match[1] for match in _CARD_LINE.finditer(text)]
    for line in [*lines[:20], *[text.strip()] * text.lstrip().startswith("{'")]:
        if "class_name" in line or "learning_rate" in line:
            try:
                data = ast.literal_eval(line)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                raise InputError(
                    f"The optimizer's dict is cut short or damaged: {quote(line)}"
                ) from None
            if isinstance(data, dict) and (found := read(Section(data, reading))):
                return found
    return None


def _layers(section: Section, name: str = "") -> Iterator[tuple[str, Section]]:
    """The section and those that it wraps, each with the name of the class around it."""
    name = str(section.data.get("class_name") or name)
    yield name.rpartition(">")[2], section
    for key in _WRAPPERS:
        if isinstance(section.data.get(key), dict):
            yield from _layers(section.section(key), name if key == "config" else "")


def read(top: Section) -> Data | None:
    layers = list(_layers(top))
    for name, section in layers:
        rate = section.data.get("learning_rate")
        is_keras = name or {"beta_1", "nesterov", "rho", "clipnorm"} & section.data.keys()
        if (isinstance(rate, dict) and "class_name" in rate) or (rate is not None and is_keras):
            return _read_optimizer(name or str(section.data.get("name")), section, layers)
    name = layers[0][0]
    if f"{KERAS}.{name}" in CONSTRUCTORS or re.search("sched|warm|decay", name, re.IGNORECASE):
        return _workspace(_call(top), {}, top.reading.run.accumulation)
    return None


def _workspace(schedule: Data, keys: Data, accumulation: int | None) -> Data:
    name = "WarmUp" if schedule["call"] == CUSTOM["keras"] else schedule["call"].rpartition(".")[2]
    # Keras's own accumulation gives the schedule the number of the batch.
    stepping = "batch" if (accumulation or 1) > 1 else None
    run = given(accumulation=accumulation)
    return workspace_data(run, name=name, step_every=stepping, **schedule, **keys)


def _read_optimizer(name: str, config: Section, layers: list[tuple[str, Section]]) -> Data:
    counts = (each.get("gradient_accumulation_steps", parse_count) for _, each in layers)
    accumulation = next(filter(None, counts), None)
    if config.get("decay", parse_number):
        raise InputError(
            "The optimizer has the old decay argument, which divides the rate by 1 + decay × step. "
            "Keras 3 has dropped it, so it cannot be traced: write it as an InverseTimeDecay."
        )
    keys = optimizer_keys(name, lambda key: config.optional(key, as_it_is))
    if isinstance(config.data["learning_rate"], dict):
        return _workspace(_call(config.section("learning_rate")), keys, accumulation)
    config.reading.report.assumed.append("No callback changes the rate: the file cannot tell.")
    peak = config.get("learning_rate", parse_peak)
    return workspace_data(given(accumulation=accumulation), name="constant", peak_lr=peak, **keys)


def optimizer_keys(name: str, setting: Any) -> Data:
    """`setting` gives the value of one of a Keras optimizer's keywords, or None."""
    kind = {"adamweightdecay": "adamw"}.get(name.lower(), name.lower())
    if kind not in OPTIMIZERS:
        return {"meta": unmodelled(name[:60])}
    decay = setting("weight_decay")
    if decay is None:
        decay = setting("weight_decay_rate") or (0.004 if name.lower() == "adamw" else 0.0)
    keys = given(weight_decay=decay, loss_scale=setting("loss_scale_factor"))
    if kind == "sgd":
        keys |= given(momentum=setting("momentum"))
    else:
        betas = [setting("beta_1"), setting("beta_2")]
        keys["betas"] = [0.9 if betas[0] is None else betas[0], betas[1] or 0.999]
        keys["epsilon"] = setting("epsilon") or 1e-7
    return {"optimizer": {"name": kind, "no_decay": []} | valid_settings(keys)}


def _call(node: Section) -> Data:
    name, config = node.get("class_name", str, REQUIRED).rpartition(">")[2], node.section("config")
    if name == "WarmUp":
        return warmed_up(
            config.get("initial_learning_rate", parse_number, REQUIRED),
            _call(config.section("decay_schedule_fn")),
            config.get("warmup_steps", parse_whole, REQUIRED),
            config.get("power", parse_number, 1.0),
        )
    if f"{KERAS}.{name}" not in CONSTRUCTORS:
        raise InputError(
            f"The schedule {quote(name)} is not one of Keras's, and the file holds only its "
            "arguments. Open the class's Python source instead."
        )
    args = {key: config.get(key) for key in config.data if key != "name"}
    return {"call": f"{KERAS}.{name}", "args": args}


def warmed_up(peak: float, decay: Data, steps: int, power: float) -> Data:
    """The WarmUp that transformers had for Keras until version 5."""
    share = f"(step / {steps})" + (f" ** {power!r}" if power != 1 else "")
    source = (
        "def rate_at(step, schedule_1):\n"
        f"    if step < {steps}:\n"
        f"        return {peak!r} * {share}\n"
        f"    return schedule_1(step - {steps})"
    )
    return {
        "call": CUSTOM["keras"],
        "args": {"rate_at": {"function": source}, "schedules": [decay]},
    }
