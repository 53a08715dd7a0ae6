"""The metric that drives a scheduler which watches one: a preset, or the user's own values."""

import re

import numpy as np

from lrviz.model.curve import Rates
from lrviz.model.errors import suggest
from lrviz.model.quantities import parse_signed

MAX_METRIC_VALUES = 10_000
_BLOCK = 100_000
PRESETS = {
    "plateau": "A loss that falls, then stays flat",
    "noisy": "A loss that flattens, with noise",
    "flat": "A loss that never moves",
    "improving": "A loss that keeps falling",
    "accuracy": "An accuracy that rises, then stays flat",
}

Metric = str | tuple[float, ...]


def parse_metric(value: object) -> Metric:
    """Reads a preset's name, or a list of numbers."""
    if isinstance(value, str) and value.strip().isalpha():
        if value.strip().lower() not in PRESETS:
            raise ValueError(f"there is no such preset. {suggest(value, PRESETS)}")
        return value.strip().lower()
    if isinstance(value, str):
        if re.search(r"\d,\d+\s*[;\n]", value) and "." not in value:
            raise ValueError("its commas may be decimal commas. Write decimals with a point.")
        value = re.split(r"[\s,;]+", value.strip("[], \n\t"))
    if not isinstance(value, list | tuple) or not 0 < len(value) <= MAX_METRIC_VALUES:
        raise ValueError(f"it must be a preset, or a list of 1 to {MAX_METRIC_VALUES:,} numbers.")
    return tuple(parse_signed(each, "a list of numbers") for each in value)


def direction_of(monitor: str, mode: str) -> str:
    """What Keras's mode "auto" comes to. Keras asks the compiled metric; we go by its name."""
    if mode == "auto" and re.search(r"acc|auc|precision|recall|f1|iou", monitor.lower()):
        return "max"
    is_loss = re.search(r"loss|error|ma[ep]|mse|entropy", monitor)
    return "min" if mode == "auto" and is_loss else mode


def metric_values(metric: Metric, count: int) -> Rates:
    """One value for each step of the scheduler. A list that is too short holds its last."""
    if not isinstance(metric, str):
        return np.pad(metric[:count], (0, max(0, count - len(metric))), mode="edge")
    values, noise = np.empty(count), np.random.default_rng(0)
    for start in range(0, count, _BLOCK):  # a long run leaves no room for full-length temporaries
        progress = np.arange(start, min(start + _BLOCK, count)) / count
        settling = 0.5 + 2 * np.maximum(0, 1 - progress / 0.3) ** 2
        shapes: dict[str, Rates] = {
            "plateau": settling,
            "noisy": settling + 0.02 * noise.standard_normal(len(progress)),
            "flat": np.ones(len(progress)),
            "improving": 2.5 - 2 * progress,
            "accuracy": 1.1 - 0.4 * settling,
        }
        values[start : start + _BLOCK] = shapes[metric]
    return values
