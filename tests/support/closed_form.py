"""The documented formulas, written step by step and without lrviz: the oracle for its curves.

It takes a workspace's data whose lengths are whole steps.
"""

import math

import numpy as np


def curve(data, name):
    rate, total, _, _ = _schedule(data, name)
    return np.array([rate(step) for step in range(total)])


def rate_function(data, name):
    return _schedule(data, name)[0]


def _absolute(rate, peak):
    return float(rate[:-1]) / 100 * peak if isinstance(rate, str) else rate


def _schedule(data, name):
    design = next(each for each in data["schedules"] if each["name"] == name)
    warmup = design.get("warmup", {"length": 0})
    mode = warmup.get("mode", "before")
    if "from" in design:
        parent, total, peak, timescale = _schedule(data, design["from"]["schedule"])
        begin = design["from"]["at"]
        first = parent(begin)
    else:
        parent, total, peak = None, data["run"]["steps"], design["peak_lr"]
        begin, first, timescale = warmup["length"] * (mode == "before"), peak, warmup["length"]
    total = design.get("run", {}).get("steps", total)
    phases = _phases(design.get("phases", []), begin, first, total, peak, timescale)

    def rate(step):
        if parent and step < begin:
            return parent(step)
        if step >= warmup["length"]:
            value = phases(step)
        else:
            value = _warmup(warmup, peak, step) * (phases(step) if mode == "scale" else peak)
        return max(value, _absolute(design.get("min_lr", 0), peak))

    return rate, total, peak, timescale


def _warmup(warmup, peak, step):
    r, x = _absolute(warmup.get("start", 0), peak) / peak, step / warmup["length"]
    return {
        "linear": r + (1 - r) * x,
        "constant": r,
        "exponential": r ** (1 - x),
        "cosine": r + (1 - r) * (1 - math.cos(math.pi * x)) / 2,
    }[warmup.get("shape", "linear")]


def _phases(phases, begin, a, total, peak, timescale):
    rest = max(0, total - begin - sum(phase.get("length", 0) for phase in phases))
    spans = []
    for phase in phases:
        length = phase.get("length", rest)
        if length and begin < total:
            b = _absolute(phase.get("to", a if phase["shape"] == "constant" else 0), peak)
            spans.append((phase, begin, length, a, b))
            a = _phase(*spans[-1], timescale, length - (phase["shape"] == "restarts"))
            begin += length

    def rate(step):
        for span in spans:
            if step < span[1] + span[2]:
                return _phase(*span, timescale, step - span[1])
        return a

    return rate


def _phase(phase, begin, length, a, b, timescale, u):
    p = u / length
    match phase["shape"]:
        case "constant":
            return b
        case "linear":
            return b + (a - b) * (1 - p)
        case "cosine":
            return b + (a - b) * (1 + math.cos(math.pi * p)) / 2
        case "polynomial":
            return b + (a - b) * (1 - p) ** phase.get("power", 2)
        case "one_minus_sqrt":
            return b + (a - b) * (1 - math.sqrt(p))
        case "exponential":
            return a * (b / a) ** p
        case "inverse_sqrt":
            timescale = phase.get("timescale", timescale)
            return a * math.sqrt(timescale / (timescale + u))
        case "steps":
            reached = sum(begin + u >= milestone for milestone in phase["milestones"])
            return a * phase.get("factor", 0.1) ** reached
    period, growth = phase["period"], phase.get("period_mult", 1)
    cycle, u = divmod(u, period) if growth == 1 else (0, u)
    while u >= period:
        cycle, u, period = cycle + 1, u - period, period * growth
    height = phase.get("peak_mult", 1) ** cycle * (1 + math.cos(math.pi * u / period)) / 2
    return b + (a - b) * height
