"""The `torch` export."""

from lrviz.backends import BACKENDS
from lrviz.formats import python_code
from lrviz.formats.python_code import Module, Printer, call_source, comment, strings
from lrviz.model.errors import InputError, quote
from lrviz.model.optimizer import OPTIMIZERS, OptimizerSettings
from lrviz.model.term import literal
from lrviz.model.timeline import Timeline
from lrviz.model.workspace import Workspace

_USAGE = """Use it like this:

    optimizer = build_optimizer(model)
    scheduler = build_scheduler(optimizer)
"""

_BRANCH_USAGE = """At update {step:,}, or earlier, the trunk's training saves a checkpoint:

    state = {{"model": model, "optimizer": optimizer, "scheduler": scheduler}}
    torch.save({{key: part.state_dict() for key, part in state.items()}}, "trunk.pt")

Continue from it like this, and train until scheduler.last_epoch reaches TOTAL_STEPS:

    optimizer = build_optimizer(model)
    scheduler = build_scheduler(optimizer)
    load_trunk_checkpoint(model, optimizer, scheduler, "trunk.pt")
"""

_NORM_PARAMETERS = r'''
def norm_parameters(model):
    """The parameters of LayerNorm, BatchNorm2d, RMSNorm and their like."""
    norms = [m for m in model.modules() if re.search(r"Norm(\dd)?$", type(m).__name__)]
    return {parameter for norm in norms for parameter in norm.parameters(recurse=False)}
'''

_GRAD_SCALER = '''
def build_grad_scaler(device="cuda"):
    """Scales the loss by LOSS_SCALE. It never grows, but is halved if the gradients overflow."""
    return torch.amp.GradScaler(device, init_scale=LOSS_SCALE, growth_interval=2**31 - 1)
'''


def write(workspace: Workspace, name: str | None) -> str:
    timeline, backend = workspace.timeline(name), BACKENDS["torch"]
    plan = backend.plan(timeline, 1.0)
    names = [call.name for call in python_code.calls_in(plan)]
    module = Module(timeline, backend, plan.constants, _USAGE, ["import torch"])
    if own := sorted({n.rpartition(".")[2] for n in names if n.startswith("torch.")}):
        module.imports.append(_import_from_schedulers(own))
    module.definitions += python_code.carried_classes(names)

    _add_optimizer(module, timeline, "build_optimizer", "")
    module.definitions += python_code.functions_in(plan)
    scheduler = Printer("optimizer").source(plan.call, depth=1, lead=len("return "))
    module.definitions.append(
        f"def build_scheduler(optimizer):\n{comment(_when_to_step(timeline))}\n"
        f"    return {scheduler}"
    )
    if timeline.optimizer.loss_scale:
        module.settings.append(f"LOSS_SCALE = {literal(timeline.optimizer.loss_scale)}")
        module.definitions.append(_GRAD_SCALER)
    if timeline.trunk:
        _add_checkpoint_loader(module, timeline, timeline.trunk)
    return module.source()


def _import_from_schedulers(names: list[str]) -> str:
    line = f"from torch.optim.lr_scheduler import {', '.join(names)}"
    tall = "".join(f"    {name},\n" for name in names)
    return line if len(line) <= 100 else f"from torch.optim.lr_scheduler import (\n{tall})"


def _when_to_step(timeline: Timeline) -> str:
    accumulation = timeline.run.accumulation or 1
    often = f"once every {accumulation} batches" if accumulation > 1 else "not once an epoch"
    return (
        f"Call scheduler.step() after every optimizer.step(), {often}. "
        "To resume, build the optimizer and the scheduler first, then load both states."
    )


def _add_optimizer(module: Module, timeline: Timeline, function: str, prefix: str) -> None:
    settings = timeline.optimizer
    if settings.name == "lamb":
        raise InputError(
            f"{quote(timeline.name)} uses LAMB, which torch lacks. "
            "Choose adamw, adam or sgd, or export it to keras."
        )
    module.settings.append(f"{prefix}WEIGHT_DECAY = {literal(settings.weight_decay)}")
    if settings.has_exclusions:
        module.settings.append(f"{prefix}NO_DECAY = {strings(settings.no_decay)}")
    module.settings += python_code.group_settings(timeline, prefix)

    helpers = [_NORM_PARAMETERS] * (settings.has_exclusions and settings.spares_norm_layers)
    helpers += [python_code.ASSIGN_GROUPS] * bool(settings.groups)
    module.definitions += [helper for helper in helpers if helper not in module.definitions]

    lines, parameters = _parameter_groups(settings, prefix)
    args = {"lr": "PEAK_LR", "weight_decay": f"{prefix}WEIGHT_DECAY"}
    if settings.name == "sgd":
        args["momentum"] = literal(settings.momentum)
    else:
        args["betas"] = f"({literal(settings.betas[0])}, {literal(settings.betas[1])})"
        args["eps"] = literal(settings.epsilon)
    name = f"torch.optim.{OPTIMIZERS[settings.name]}"
    body = [f"    {line}" for line in lines]
    body += [comment(note) for note in settings.differences if not prefix]
    body.append(f"    return {call_source(name, args, 1, len('return '), first=parameters)}")
    module.definitions.append("\n".join([f"def {function}(model):", *body]))


def _parameter_groups(settings: OptimizerSettings, prefix: str) -> tuple[list[str], str]:
    """The statements that sort the parameters, and the expression that the optimizer takes."""
    if not settings.has_exclusions and not settings.groups:
        return [], "model.parameters()"
    lines = []
    is_exempt = f"any(part in name for part in {prefix}NO_DECAY)"
    if settings.has_exclusions and settings.spares_norm_layers:
        lines.append("norms = norm_parameters(model)")
        is_exempt = f"parameter in norms or {is_exempt}"
    if not settings.groups:
        return [
            *lines,
            "decayed, exempt = [], []",
            "for name, parameter in model.named_parameters():",
            f"    is_exempt = {is_exempt}",
            "    (exempt if is_exempt else decayed).append(parameter)",
            'groups = [{"params": decayed}, {"params": exempt, "weight_decay": 0.0}]',
        ], "groups"

    decays, decay = f"[{prefix}WEIGHT_DECAY]", [f"decay = {prefix}WEIGHT_DECAY"]
    if settings.has_exclusions:
        decays = f"[{prefix}WEIGHT_DECAY, 0.0]"
        decay = [f"is_exempt = {is_exempt}", f"decay = 0.0 if is_exempt else {prefix}WEIGHT_DECAY"]
    return [
        *lines,
        f"group_of = assign_groups(dict(model.named_parameters()), {prefix}GROUPS)",
        f"scales = {{None: 1.0}} | {{key: scale for key, (_, scale) in {prefix}GROUPS.items()}}",
        f"members = {{(group, decay): [] for group in scales for decay in {decays}}}",
        "for name, parameter in model.named_parameters():",
        *(f"    {line}" for line in decay),
        "    members[group_of[name], decay].append(parameter)",
        "# The scheduler works from each group's own lr, so the floor scales with it.",
        "groups = [",
        '    {"params": params, "lr": PEAK_LR * scales[group], "weight_decay": decay}',
        "    for (group, decay), params in members.items()",
        "    if params",
        "]",
    ], "groups"


def _add_checkpoint_loader(module: Module, timeline: Timeline, trunk: Timeline) -> None:
    module.usage = _BRANCH_USAGE.format(step=timeline.branch_step)
    if timeline.optimizer == trunk.optimizer:
        optimizer = ['optimizer.load_state_dict(checkpoint["optimizer"])']
    elif python_code.shares_state(timeline, trunk):
        _add_optimizer(module, trunk, "build_trunk_optimizer", "TRUNK_")
        optimizer = [
            "# Loading it directly would also bring back the trunk's optimizer settings.",
            "trunk_optimizer = build_trunk_optimizer(model)",
            'trunk_optimizer.load_state_dict(checkpoint["optimizer"])',
            "optimizer.state.update(trunk_optimizer.state)",
        ]
    else:
        names = (OPTIMIZERS[each.optimizer.name] for each in (trunk, timeline))
        optimizer = ["# The state of {} means nothing to {}, which starts afresh.".format(*names)]
    lines = [
        'checkpoint = torch.load(path, map_location="cpu")',
        'model.load_state_dict(checkpoint["model"])',
        *optimizer,
        'scheduler.load_state_dict(checkpoint["scheduler"])',
    ]
    signature = "def load_trunk_checkpoint(model, optimizer, scheduler, path):"
    module.definitions.append("\n    ".join([signature, *lines]))
