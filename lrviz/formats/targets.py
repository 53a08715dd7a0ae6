"""The table of export targets. Whatever had to be converted is traced beside its original."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from lrviz import formats
from lrviz.analysis.porting import as_native, ported, prove, require_buildable
from lrviz.analysis.porting.design import design_of
from lrviz.backends import BACKENDS, home_of
from lrviz.backends.transformers.planner import nearest
from lrviz.engine.job import Request
from lrviz.engine.tracing import Progress
from lrviz.formats import (
    csv_file,
    deepspeed_config,
    hydra_config,
    keras_code,
    keras_json,
    optax_code,
    torch_code,
    trainer_arguments,
    workspace_file,
)
from lrviz.formats.trainers import TRAINERS, Trainer
from lrviz.model.errors import Inexpressible, InputError, quote, suggest
from lrviz.model.run import Run
from lrviz.model.timeline import Timeline
from lrviz.model.workspace import Workspace


@dataclass(frozen=True)
class Export:
    text: str
    shortfall: str | None = None  # set if this is only the nearest that the target can say
    proof: str | None = None  # set if it was converted, and traced to the same curve

    def exact_text(self) -> str:
        if self.shortfall:
            raise Inexpressible(self.shortfall)
        return self.text


Writer = Callable[[Workspace, str | None, Progress | None], Export]


@dataclass(frozen=True)
class Target:
    label: str
    extension: str
    write: Writer
    note: str = ""


def _checked(
    text: str,
    original: Timeline,
    written: Timeline,
    backend: str,
    lack: str,
    progress: Progress | None,
) -> Export:
    target, home = BACKENDS[backend], home_of(original)
    if written is original or (
        target is home and Request.of(written, home) == Request.of(original, home)
    ):
        require_buildable(original, progress)
        return Export(text)
    proof = prove(original, written, target, progress)
    verdict = proof.verdict("the schedule", "the export")
    verdict = f"{verdict[0].upper()}{verdict[1:]}."
    if proof.comparison.agree:
        return Export(text, proof=verdict)
    lack = lack or f"{target.label} has no exact equivalent of {quote(original.name)}."
    return Export(text, shortfall=f"{lack} {verdict}")


def _on(
    backend: str,
    write: Callable[[Timeline], str],
    settle: Callable[[Timeline], Timeline] | None = None,
) -> Writer:
    """A target written from one backend's plan. `settle` gives what it will really run."""

    def writer(workspace: Workspace, name: str | None, progress: Progress | None) -> Export:
        original = workspace.timeline(name)
        timeline, lack = _version_for(original, backend)
        if settle:
            timeline, lack = settle(timeline), lack or trainer_arguments.REACH
        return _checked(write(timeline), original, timeline, backend, lack, progress)

    return writer


def _version_for(timeline: Timeline, name: str) -> tuple[Timeline, str]:
    """The timeline that a backend can plan, and what it lacks if that is only the nearest."""
    backend = BACKENDS[name]
    try:
        backend.plan(port := ported(timeline, backend))
    except Inexpressible as lack:
        if name != "transformers":
            raise
        try:
            design = design_of(timeline)[1] if timeline.native else timeline
            return as_native(nearest(design), backend, timeline), str(lack)
        except Inexpressible:
            raise lack from None
    return port, ""


def _config(
    trainer: Trainer, workspace: Workspace, name: str | None, progress: Progress | None
) -> Export:
    timeline = workspace.timeline(name)
    home_of(timeline).plan(timeline)  # refuses a log
    if timeline.trunk or timeline.optimizer.groups:
        part = "branch" if timeline.trunk else "parameter groups"
        raise Inexpressible(f"A {trainer.LABEL} config has no {part}.")
    text = trainer.write(timeline)
    run = {"steps": timeline.total, "steps_per_epoch": timeline.run.epoch_steps}
    read_back = formats.read(text, Run.from_data({k: v for k, v in run.items() if v})).timeline()
    lack = f"{trainer.LABEL} has {trainer.REACH}."
    return _checked(text, timeline, read_back, home_of(read_back).name, lack, progress)


def _whole(write: Callable[[Workspace, str | None], str]) -> Writer:
    return lambda workspace, name, _: Export(write(workspace, name))


_CONFIGS: dict[str, Trainer] = {"deepspeed": deepspeed_config, **TRAINERS}
TARGETS = {
    "torch": Target("torch", "py", _on("torch", torch_code.write)),
    "keras": Target("Keras", "py", _on("keras", keras_code.write)),
    "transformers": Target(
        "transformers", "py", _on("transformers", torch_code.write_transformers)
    ),
    "optax": Target("optax", "py", _on("optax", optax_code.write)),
    "lightning": Target("Lightning", "py", _on("torch", torch_code.write_lightning)),
    "yaml": Target("YAML", "yaml", _whole(workspace_file.to_yaml)),
    "json": Target("JSON", "json", _whole(workspace_file.to_json)),
    "csv": Target("CSV", "csv", lambda *given: Export(csv_file.write(*given))),
    "trainer": Target(
        "Trainer arguments",
        "yaml",
        _on("transformers", trainer_arguments.write, trainer_arguments.as_run),
    ),
    "hydra": Target("Hydra", "yaml", _on("torch", hydra_config.write)),
    "keras-json": Target(
        "Keras JSON", "json", _on("keras", keras_json.write), "It holds no optimizer."
    ),
    **{
        key: Target(trainer.LABEL, trainer.EXTENSION, partial(_config, trainer), trainer.NOTE)
        for key, trainer in _CONFIGS.items()
    },
}


def target_named(name: str) -> Target:
    if str(name).lower() not in TARGETS:
        raise InputError(f"There is no export target {quote(name)}. {suggest(name, TARGETS)}")
    return TARGETS[name.lower()]
