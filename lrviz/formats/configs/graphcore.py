"""The JSON of Graphcore's BERT."""

import json
import math

from lrviz.formats.configs.common import one_phase, own_arguments, require_optimizer
from lrviz.formats.configs.section import REQUIRED, Section, parse_fraction
from lrviz.formats.context import given, workspace_data
from lrviz.formats.spec import Writer, config_format
from lrviz.model.errors import refuse, suggest
from lrviz.model.fields import Data
from lrviz.model.optimizer import OPTIMIZERS
from lrviz.model.quantities import parse_amount, parse_count, parse_number, parse_peak
from lrviz.model.timeline import Timeline

LABEL = "Graphcore BERT"
_REACH = "only a line up from 0 and a line down that ends a step early, never under 1e-7"
_NOTE = "The trainer has its own betas, epsilon and weight-decay exclusions."

_BATCH_KEYS = {
    "micro_batch_size": "batch_size",
    "replicas": "devices",
    "grad_acc_steps_per_replica": "accumulation",
}
_RATE_KEYS = ("schedule_name", "max_learning_rate", "warmup_frac")


def _claims(top: Section) -> bool:
    return "optimizer_opts" in top.data


def _read(top: Section) -> Data:
    options, batch = top.section("optimizer_opts"), top.section("global_batch")
    rate = options.section("learning_rate")
    rate.choice("schedule_name", ["up_down"])
    for key in rate.data.keys() - set(_RATE_KEYS):
        reason = f"up_down has no such key. {suggest(key, _RATE_KEYS)}"
        raise refuse((*rate.path, key), rate.data[key], reason)
    args = {
        "max_learning_rate": rate.get("max_learning_rate", parse_peak, REQUIRED),
        "warmup_frac": rate.get("warmup_frac", parse_fraction, REQUIRED),
    }
    run = given(**{ours: batch.get(theirs, parse_count) for theirs, ours in _BATCH_KEYS.items()})
    if samples := top.get("total_num_train_samples", parse_count):
        global_batch = math.prod(batch.get(key, parse_count, REQUIRED) for key in _BATCH_KEYS)
        if samples < global_batch:
            reason = f"the global batch is {global_batch:,}."
            raise refuse(("total_num_train_samples",), samples, reason)
        run["steps"] = args["total_steps"] = samples // global_batch
    run |= given(
        epochs=None if samples else top.get("num_epochs", parse_amount),
        sequence_length=top.get("max_seq_length", parse_count),
    )
    optimizer = given(
        name=options.choice("name", ("AdamW", "LAMB")),
        weight_decay=options.get("weight_decay_rate", parse_number),
        loss_scale=options.get("loss_scaling", parse_number),
    )
    return workspace_data(run, name=LABEL, call="graphcore.UpDown", args=args, optimizer=optimizer)


def _write(timeline: Timeline) -> str:
    require_optimizer(timeline, LABEL, ("adamw", "lamb"))
    if own := own_arguments(timeline, "UpDown"):
        peak, fraction, total = own.max_learning_rate, own.warmup_frac, own.total_steps
    else:
        design, _ = one_phase(timeline, LABEL, ("linear",))
        peak, total = design.peak, timeline.total
        warmup = design.warmup.length if design.warmup else 0
        # The trainer rounds the product down, which a bare quotient may not survive.
        survives = int(warmup / total * total) == warmup
        fraction = min(1.0, (warmup if survives else warmup + 0.5) / total)
    batch = {theirs: getattr(timeline.run, ours) or 1 for theirs, ours in _BATCH_KEYS.items()}
    settings = timeline.optimizer
    options = given(
        name=OPTIMIZERS[settings.name],
        weight_decay_rate=settings.weight_decay,
        loss_scaling=settings.loss_scale,
        learning_rate=dict(zip(_RATE_KEYS, ("up_down", peak, fraction), strict=True)),
    )
    config = {"total_num_train_samples": total * math.prod(batch.values()), "global_batch": batch}
    return json.dumps(config | {"optimizer_opts": options}, indent=2) + "\n"


_WRITER = Writer("graphcore", LABEL, "json", _write, reach=_REACH, note=_NOTE)
FORMAT = config_format(f"a {LABEL} config", _claims, _read, _WRITER)
