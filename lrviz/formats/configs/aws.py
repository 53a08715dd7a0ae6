"""AWS deep-learning-models: its command-line flags."""

import re

from lrviz.formats.configs.common import one_phase, own_arguments, require_optimizer
from lrviz.formats.configs.section import Section
from lrviz.formats.context import Reading, given, workspace_data
from lrviz.formats.spec import Writer, command_format
from lrviz.formats.syntax.shell import Command
from lrviz.model.errors import listed
from lrviz.model.fields import Data
from lrviz.model.quantities import format_number, parse_count, parse_number, parse_peak, parse_whole
from lrviz.model.timeline import Timeline

LABEL = "AWS deep-learning-models"
_REACH = "only a linear warmup from 0, then one polynomial decay to the run's end"
_NOTE = "The trainer leaves LayerNorm, layer_norm and bias out of weight decay."

_CLASS = "LinearWarmupPolyDecaySchedule"
# The class's arguments in order, each with its flag, its parser and the flag's default.
_ARGUMENTS = {
    "max_learning_rate": ("--learning_rate", parse_peak, 0.00176),
    "end_learning_rate": ("--end_learning_rate", parse_number, 3e-5),
    "warmup_steps": ("--warmup_steps", parse_whole, 3125),
    "total_steps": ("--total_steps", parse_count, 125_000),
    "power": ("--learning_rate_decay_power", parse_number, 1.0),
}
_OWN_FLAGS = {"end_learning_rate", "learning_rate_decay_power"}


def _claims(command: Command, _: Reading) -> bool:
    flags = command.flags.keys()
    # Many scripts have --total_steps, so alone it counts only without the flags of others.
    has_others = any(re.search("sched|lr|ratio|output_dir", name) for name in flags)
    is_own = flags & _OWN_FLAGS or ("total_steps" in flags and not has_others)
    return bool(is_own) and "lr_scheduler_type" not in flags


def _read(command: Command, reading: Reading) -> Data:
    if not command.flags.keys() & _OWN_FLAGS:
        reading.report.assumed.append(f"The script is that of {LABEL}, going by --total_steps.")
    written = {f"--{name}": value for name, value in command.flags.items()}
    flags = Section(command.expandable(written), reading)
    flags.require(*(flag for flag, _, _ in _ARGUMENTS.values()))
    args = {
        name: flags.get(flag, parse, default) for name, (flag, parse, default) in _ARGUMENTS.items()
    }
    betas = [flags.get("--beta_1", parse_number, 0.9), flags.get("--beta_2", parse_number, 0.999)]
    # Its "adam" decays weights as AdamW does.
    name = flags.choice("--optimizer", ("lamb", "adam", "adamw"), "lamb")
    optimizer = given(
        name="lamb" if name == "lamb" else "adamw",
        weight_decay=flags.get("--weight_decay", parse_number),
        betas=betas if flags.data.keys() & {"--beta_1", "--beta_2"} else None,
        epsilon=flags.get("--epsilon", parse_number),
    )
    flags.report_unread()
    schedule = {"call": f"aws.{_CLASS}", "args": args, "optimizer": optimizer}
    return workspace_data({"steps": args["total_steps"]}, name="AWS", **schedule)


def _write(timeline: Timeline) -> str:
    require_optimizer(timeline, LABEL, ("lamb", "adamw"))
    if own := own_arguments(timeline, _CLASS):
        values = [getattr(own, name) for name in _ARGUMENTS]
    else:
        design, phase = one_phase(timeline, LABEL, ("linear", "polynomial"))
        warmup = design.warmup.length if design.warmup else 0
        values = [design.peak, phase.target, warmup, max(phase.stop, timeline.total), phase.power]
    settings = timeline.optimizer
    flags = {flag: value for (flag, _, _), value in zip(_ARGUMENTS.values(), values, strict=True)}
    flags |= {"--weight_decay": settings.weight_decay, "--epsilon": settings.epsilon}
    flags |= {"--beta_1": settings.betas[0], "--beta_2": settings.betas[1]}
    lines = [
        f"--optimizer={settings.name}",
        *(f"{flag}={format_number(value)}" for flag, value in flags.items()),
    ]
    unsaid = {
        "the loss scale": settings.loss_scale,
        "no_decay": not settings.spares_norm_layers,
        "accumulation": timeline.run.batches_per_step > 1,
    }
    left_out = [name for name, is_set in unsaid.items() if is_set]
    head = f"# These flags leave out {listed(left_out, 'and')}.\n" if left_out else ""
    return head + " \\\n".join(lines) + "\n"


_WRITER = Writer("aws", LABEL, "txt", _write, reach=_REACH, note=_NOTE)
FORMAT = command_format(f"flags of {LABEL}", _claims, _read, _WRITER)
