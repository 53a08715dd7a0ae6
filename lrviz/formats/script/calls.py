"""From a scheduler that the script builds to the `call` and `args` of a native schedule."""

from typing import Any

from lrviz.formats.configs.keras import reader
from lrviz.formats.context import ABSENT, Report, shown
from lrviz.formats.script import frameworks, rates
from lrviz.formats.script.context import Context
from lrviz.formats.script.rates import label_of, require_known
from lrviz.formats.script.values import SPREAD, Ref, Scheduler, Sym, Thing, is_number
from lrviz.libraries.torch.constructors import TORCH
from lrviz.model.catalog import CONSTRUCTORS, CUSTOM
from lrviz.model.errors import InputError, listed, quote
from lrviz.model.fields import Data
from lrviz.model.limits import MAX_CALL_DEPTH, MAX_MILESTONES
from lrviz.model.signatures import Parameter, signature_of


class Calls:
    """For one parameter group of one scheduler."""

    def __init__(self, context: Context, group: int, report: Report) -> None:
        self.context, self.group, self.report = context, group, report
        self.lr: Any = None  # set where a subclass starts from another rate than the optimizer's

    def of(self, scheduler: Any, backend: str = "") -> Data:
        context = self.context
        require_known(scheduler)
        if not isinstance(scheduler, Scheduler):
            if backend not in CUSTOM:
                raise InputError("A member of the scheduler is not a scheduler that lrviz knows.")
            return self.custom(backend, *rates.source_of(context, scheduler, 0))
        if len(context.being_read) >= MAX_CALL_DEPTH:
            raise InputError(f"The schedulers are nested more than {MAX_CALL_DEPTH} deep.")
        with context.within(context.being_read, scheduler):
            return self._own(scheduler) or self._listed(scheduler)

    def custom(self, backend: str, source: str, inner: list[Scheduler]) -> Data:
        args = {"rate_at": {"function": source}, "schedules": [self.of(each) for each in inner]}
        return {"call": CUSTOM[backend], "args": {key: v for key, v in args.items() if v}}

    def _own(self, scheduler: Scheduler) -> Data | None:
        """A function or a subclass of the script's, unless it only passes arguments on."""
        context = self.context

        def has(method: str) -> bool:
            return context.member(scheduler, method) is not ABSENT

        if "function" in scheduler.args:
            return self.of(scheduler.args["function"], "optax")
        if scheduler.kind == frameworks.WARM_UP:
            return self._warmed_up(scheduler.args)
        if has("step") or has("on_epoch_begin") or has("on_epoch_end"):
            raise InputError(
                f"{quote(label_of(scheduler))} replaces how its base class steps, which lrviz "
                "cannot follow. It can follow a get_lr or __call__ that is arithmetic on the step."
            )
        if has("__call__"):
            return self.custom("keras", *rates.source_of(context, scheduler, scheduler.line))
        if has("get_lr") and scheduler.optimizer:
            kind, lr, function = rates.of_get_lr(context, scheduler, self.group)
            if len(context.being_read) > 1 and lr != scheduler.rates[self.group]:
                raise InputError(f"{quote(label_of(scheduler))} cannot be followed inside another.")
            self.lr = lr
            return {"call": f"{TORCH}.{kind}", "args": {"lr_lambda": function}}
        if scheduler.kind not in CONSTRUCTORS:
            raise InputError(f"{quote(label_of(scheduler))} has no get_lr or __call__ to follow.")
        return None

    def _warmed_up(self, args: Data) -> Data:
        numbers = [args.get(key) for key in ("initial_learning_rate", "warmup_steps")]
        require_known(args)
        if not all(map(is_number, [*numbers, power := args.get("power", 1.0)])):
            raise InputError("WarmUp needs numbers for initial_learning_rate and warmup_steps.")
        decay = self.of(args.get("decay_schedule_fn"), "keras")
        return reader.warmed_up(args["initial_learning_rate"], decay, args["warmup_steps"], power)

    def _listed(self, scheduler: Scheduler) -> Data:
        signature, label = signature_of(scheduler.kind), label_of(scheduler)
        parameters = signature.parameters if signature else {}
        args = {key: value for key, value in scheduler.args.items() if value is not None}
        for key in ("last_epoch", "last_batch_iteration"):
            if args.pop(key, -1) != -1:
                self.report.ignored.append(f"{key} of {label}: the run is drawn from its start.")
        require_known(args)
        args.pop(SPREAD, None)
        backend = CONSTRUCTORS[scheduler.kind].backend
        written = {
            key: self._argument(value, parameters.get(key), backend, scheduler.line)
            for key, value in args.items()
        }
        for key, value in written.items():
            if not _holds_code(value):
                self.report.find(f"{label}.{key}", value)
        defaults = [
            f"{key}={shown(each.default)}"
            for key, each in parameters.items()
            if key not in args
            and each.default is not None
            and not key.startswith(("last_", "verbose"))
        ]
        if defaults:
            self.report.assumed.append(f"{label} keeps its default {listed(defaults, 'and')}.")
        return {"call": scheduler.kind, "args": written}

    def _argument(self, value: Any, parameter: Parameter | None, backend: str, line: int) -> Any:
        kind = parameter.kind if parameter else ""
        is_list = isinstance(value, list | tuple)
        if is_list and parameter and (parameter.takes_one_per_group or kind == "function"):
            value = value[self.group] if self.group < len(value) else None
        if kind == "function":
            takes_rate = backend == "keras"
            return rates.plain(*rates.source_of(self.context, value, line, takes_rate))
        if kind == "call":
            return self.of(value, backend)
        if kind == "calls" and is_list:
            return [self.of(each, backend) for each in value]
        return plain_value(value)


def _holds_code(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    return any(isinstance(each, dict) and each.keys() & {"call", "function"} for each in items)


def plain_value(value: Any, depth: int = 0) -> Any:
    """As a workspace file would hold it."""
    if isinstance(value, list | tuple | range) and depth < 4:
        return [plain_value(each, depth + 1) for each in value[: MAX_MILESTONES + 1]]
    if isinstance(value, dict) and depth < 4:
        return {key: plain_value(each, depth + 1) for key, each in value.items()}
    if isinstance(value, Ref) and value.name.rpartition(".")[2].isupper():
        return value.name.rpartition(".")[2].lower()  # a member of an enumeration
    if value is None or isinstance(value, int | float | str):
        return str(value) if isinstance(value, str) else value
    what = value.name if isinstance(value, Ref | Thing | Sym) else ""
    raise InputError(f"The rate depends on {what or 'an object'}, which lrviz cannot follow.")
