"""The table of export targets. Whatever had to be converted is traced beside its original."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from lrviz import formats
from lrviz.analysis.ports import (
    nearest_port,
    ported,
    prove,
    require_buildable,
    takes_torch,
    with_advice,
)
from lrviz.analysis.ports.design import per_update
from lrviz.analysis.ports.groups import changed_scales
from lrviz.engine.job import Request
from lrviz.engine.tracer import Progress
from lrviz.formats import csv_file, workspace_file
from lrviz.formats.configs import TRAINERS, Trainer, deepspeed_config, hydra_writer, keras_writer
from lrviz.formats.configs.trainer import writer as trainer_arguments
from lrviz.formats.file_notes import with_notes
from lrviz.libraries.codegen.optimizer_call import call_in
from lrviz.libraries.registry import DEFAULT, LIBRARIES, home_of
from lrviz.libraries.spec import CodeExport, Library
from lrviz.model.errors import Inexpressible, InputError, quote, suggest
from lrviz.model.run import Run
from lrviz.model.timeline import Timeline
from lrviz.model.workspace import Workspace


@dataclass(frozen=True)
class Export:
    text: str
    shortfall: str | None = None  # set if this is only the nearest that the target can say
    proof: str | None = None  # set if it was converted, and traced to the same curve
    conditions: tuple[str, ...] = ()  # under which alone it trains as drawn
    losses: tuple[str, ...] = ()  # what the target's optimizer lacks, which its writer notes

    def exact_text(self) -> str:
        if self.shortfall:
            raise Inexpressible(self.shortfall)
        return self.text


Writer = Callable[[Workspace, str | None, Progress | None], Export]


@dataclass(frozen=True)
class Target:
    label: str
    extension: str
    writer: Writer
    note: str = ""
    optimizers: str | None = None  # the framework whose optimizer it builds, if one may stand in

    def write(self, workspace: Workspace, name: str | None, progress: Progress | None) -> Export:
        """The file carries its warnings, since it will be read far from the page that gave them."""
        export = self.writer(workspace, name, progress)
        if self.extension == "csv":  # which has no comments
            return export
        nearest = [f"WARNING: this is only the nearest. {export.shortfall}"] * bool(
            export.shortfall
        )
        if self.optimizers:
            made = call_in(self.optimizers, workspace.timeline(name).optimizer)
            export = replace(export, losses=made.losses)
        notes = [*nearest, *export.conditions]
        return replace(export, text=with_notes(export.text, self.extension, notes))


def _checked(
    text: str,
    original: Timeline,
    written: Timeline,
    backend: str,
    lack: str,
    progress: Progress | None,
) -> Export:
    target, home = LIBRARIES[backend], home_of(original)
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
    if takes_torch(original, target):
        verdict += f" For the exact curve use the torch export, which {target.torch_usage}."
    return Export(text, shortfall=f"{lack} {verdict}")


def _on(backend: str, write: Callable[[Timeline], str]) -> Writer:
    """A target written from one backend's plan."""

    def writer(workspace: Workspace, name: str | None, progress: Progress | None) -> Export:
        original = workspace.timeline(name)
        timeline, lack = _version_for(original, backend)
        export = _checked(write(timeline), original, timeline, backend, lack, progress)
        return replace(export, conditions=tuple(filter(None, [changed_scales(original, timeline)])))

    return writer


def _code(library: Library, code: CodeExport) -> Target:
    """The target for one of a library's code exports."""

    def writer(workspace: Workspace, name: str | None, progress: Progress | None) -> Export:
        if code.branch_note and workspace.timeline(name).trunk:
            export = TARGETS[DEFAULT.name].writer(workspace, name, progress)
            return replace(export, conditions=(code.branch_note,))
        return _on(library.name, partial(code.write, library))(workspace, name, progress)

    return Target(code.label, "py", writer, optimizers=library.runtime.optimizers)


def _trainer(workspace: Workspace, name: str | None, progress: Progress | None) -> Export:
    original = workspace.timeline(name)
    try:
        in_updates = per_update(original)
    except Inexpressible as reason:
        raise Inexpressible(f"{trainer_arguments.REACH} {reason}") from None
    timeline, lack = _version_for(in_updates, "transformers")
    timeline, lack = trainer_arguments.as_run(timeline), lack or trainer_arguments.REACH
    text = trainer_arguments.write(timeline)
    return _checked(text, original, timeline, "transformers", lack, progress)


def _version_for(timeline: Timeline, name: str) -> tuple[Timeline, str]:
    """The timeline that a library can plan, and what it lacks if that is only the nearest."""
    library = LIBRARIES[name]
    try:
        library.plan(port := ported(timeline, library))
    except Inexpressible as lack:
        if nearest := nearest_port(timeline, library):
            return nearest, str(lack)
        raise with_advice(lack, timeline, library) from None
    return port, ""


def _deepspeed(workspace: Workspace, name: str | None, progress: Progress | None) -> Export:
    export = _config(deepspeed_config, workspace, name, progress)
    conditions = deepspeed_config.conditions(workspace.timeline(name), bool(export.shortfall))
    return replace(export, conditions=conditions)


def _csv(workspace: Workspace, name: str | None, progress: Progress | None) -> Export:
    timeline, blocks = workspace.timeline(name), list[str]()
    stop = csv_file.write(timeline, blocks.append, progress)
    return Export("".join(blocks), shortfall=stop)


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


_CODE = {
    key: _code(library, code)
    for library in LIBRARIES.values()
    for key, code in library.exports.items()
}
TARGETS: dict[str, Target] = {
    **{key: _CODE[key] for key in sorted(_CODE, key=lambda key: key not in LIBRARIES)},
    "yaml": Target("YAML", "yaml", _whole(workspace_file.to_yaml)),
    "json": Target("JSON", "json", _whole(workspace_file.to_json)),
    "csv": Target("CSV", "csv", _csv),
    "trainer": Target("Trainer arguments", "yaml", _trainer),
    "hydra": Target("Hydra", "yaml", _on("torch", hydra_writer.write), optimizers="torch"),
    "keras-json": Target(
        "Keras JSON", "json", _on("keras", keras_writer.write), "It holds no optimizer."
    ),
    "deepspeed": Target(deepspeed_config.LABEL, deepspeed_config.EXTENSION, _deepspeed),
    **{
        key: Target(trainer.LABEL, trainer.EXTENSION, partial(_config, trainer), trainer.NOTE)
        for key, trainer in TRAINERS.items()
    },
}


def target_named(name: str) -> Target:
    if str(name).lower() not in TARGETS:
        raise InputError(f"There is no export target {quote(name)}. {suggest(name, TARGETS)}")
    return TARGETS[name.lower()]
