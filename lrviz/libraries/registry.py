"""The table of backends. A planner imports no framework; only a worker imports a runner."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib import metadata, util

from lrviz.libraries import functional
from lrviz.libraries.deepspeed import planner as deepspeed_planner
from lrviz.libraries.keras import planner as keras_planner
from lrviz.libraries.optax import planner as optax_planner
from lrviz.libraries.torch import planner as torch_planner
from lrviz.libraries.transformers import planner as transformers_planner
from lrviz.model.call import Plan
from lrviz.model.errors import Inexpressible, InputError, quote, suggest
from lrviz.model.native import Native
from lrviz.model.timeline import Timeline


@dataclass(frozen=True, eq=False)
class Backend:
    name: str  # also the name of its folder here, and of its package
    label: str
    plan_design: Callable[[Timeline], Plan]
    # For a framework whose schedules are functions of the step: the Call name of a helper of ours.
    helper: Callable[[str], str] | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    # For one that lacks many shapes: its plan that comes closest, and how it takes torch's instead.
    plan_nearest: Callable[[Timeline], Plan] | None = None
    torch_usage: str = ""

    @property
    def is_installed(self) -> bool:
        return util.find_spec(self.name) is not None

    @property
    def label_with_version(self) -> str:
        try:
            return f"{self.label} {'.'.join(metadata.version(self.name).split('.')[:2])}"
        except metadata.PackageNotFoundError:
            return self.label

    def require(self) -> None:
        if not self.is_installed:
            raise InputError(f"{self.label} is not installed. Run: pip install {self.name}")

    def plan(self, timeline: Timeline, group: str | None = None) -> Plan:
        """For a designed schedule, or a native one of this backend."""
        if timeline.log:
            raise Inexpressible(
                f"{quote(timeline.name)} is a log, which has points but no scheduler. "
                "Fit a schedule to it first."
            )
        self.require()
        scale, native = timeline.scale_of(group), timeline.native
        index = timeline.group_names.index(group)
        if native and native.group_calls and index:
            scale, native = 1.0, replace(native, call=native.group_calls[index - 1])
        plan = self._native_plan(native, timeline) if native else self.plan_design(timeline)
        if self.helper and plan.lr is None:
            return replace(plan, call=functional.scaled(plan.call, scale, self.helper))
        return replace(plan, scale=scale, group_index=index)

    def _native_plan(self, native: Native, timeline: Timeline) -> Plan:
        assert native.backend == self.name, "port it first"
        run, constants = timeline.run, native.constants.copy()
        epoch = (run.epoch_steps or 1) if native.step_every == "epoch" else 1
        batches = run.batches_per_step if native.step_every == "batch" else 1
        if self.helper and native.lr is None:
            return Plan(functional.restepped(native.call, epoch, batches, self.helper), constants)
        lr = constants.define("PEAK_LR" if "PEAK_LR" in constants else "BASE_LR", native.lr or 0.0)
        return Plan(native.call, constants, lr, 1.0, 0, epoch, batches, native.metric)


BACKENDS = {
    backend.name: backend
    for backend in (
        Backend("torch", "torch", torch_planner.plan),
        Backend(
            "keras",
            "Keras",
            keras_planner.plan,
            keras_planner.helper,
            {"KERAS_BACKEND": "tensorflow"},
        ),
        Backend(
            "transformers",
            "transformers",
            transformers_planner.plan,
            plan_nearest=transformers_planner.plan_nearest,
            torch_usage="Trainer takes as optimizers=(optimizer, scheduler), "
            "or with DeepSpeed only from its create_optimizer and create_scheduler",
        ),
        Backend(
            "optax", "optax", optax_planner.plan, optax_planner.helper, {"JAX_PLATFORMS": "cpu"}
        ),
        Backend(
            "deepspeed",
            "DeepSpeed",
            deepspeed_planner.plan,
            environment={"DS_ACCELERATOR": "cpu"},
            plan_nearest=deepspeed_planner.plan_nearest,
            torch_usage="deepspeed.initialize takes as optimizer and lr_scheduler",
        ),
    )
}


def backend_named(name: str) -> Backend:
    if str(name).lower() not in BACKENDS:
        raise InputError(f"There is no backend {quote(name)}. {suggest(name, BACKENDS)}")
    return BACKENDS[name.lower()]


def home_of(timeline: Timeline) -> Backend:
    """A native schedule's own backend, or torch."""
    return BACKENDS[timeline.native.backend if timeline.native else "torch"]
