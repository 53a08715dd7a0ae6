"""pyannote.audio's Hydra YAML for its restarts."""

from lrviz.formats.configs.common import one_phase, own_arguments
from lrviz.formats.configs.section import Section
from lrviz.formats.context import workspace_data
from lrviz.formats.spec import Writer, config_format
from lrviz.formats.syntax.structured import write_yaml
from lrviz.model.errors import Inexpressible, refuse, suggest
from lrviz.model.fields import Data
from lrviz.model.quantities import parse_count, parse_number, parse_peak
from lrviz.model.timeline import Timeline

LABEL = "pyannote.audio"
_REACH = "only doubling restarts, from a whole number of epochs, with no warmup"
_NOTE = "It holds no optimizer."

_TARGET = "pyannote.audio.cli.lr_schedulers.CosineAnnealingWarmRestarts"
_DEFAULTS = {
    "min_lr": (parse_number, 1e-8),
    "max_lr": (parse_peak, 1e-3),
    "patience": (parse_count, 1),
}


def _scheduler(top: Section) -> Section:
    return top.section("scheduler") if isinstance(top.data.get("scheduler"), dict) else top


def _claims(top: Section) -> bool:
    return str(_scheduler(top).data.get("_target_")).startswith("pyannote.")


def _read(top: Section) -> Data:
    node = _scheduler(top)
    node.choice("_target_", [_TARGET])
    for key in node.data:
        if key not in _DEFAULTS and not str(key).startswith("_"):
            reason = f"it has no such key. {suggest(key, _DEFAULTS)}"
            raise refuse((*node.path, key), node.data[key], reason)
    args = {key: node.get(key, parse, default) for key, (parse, default) in _DEFAULTS.items()}
    return workspace_data({}, name=LABEL, call="pyannote.CosineAnnealingWarmRestarts", args=args)


def _write(timeline: Timeline) -> str:
    epoch = timeline.run.epoch_steps
    if not epoch:
        raise Inexpressible(f"{LABEL} counts in epochs, and the run does not say how long one is.")
    if own := own_arguments(timeline, "DoublingRestarts"):
        min_lr, max_lr, period = own.min_lr, own.max_lr, own.patience * own.num_batches_per_epoch
    else:
        design, phase = one_phase(timeline, LABEL, ("restarts",))
        min_lr, max_lr, period = phase.target, design.peak, phase.period
    args = {"min_lr": min_lr, "max_lr": max_lr, "patience": max(1, round(period / epoch))}
    return write_yaml({"_target_": _TARGET} | args, flat=True)


_WRITER = Writer("pyannote", LABEL, "yaml", _write, reach=_REACH, note=_NOTE)
FORMAT = config_format(f"a {LABEL} config", _claims, _read, _WRITER)
