"""Reads and writes attributes and items, whatever kind of value has them."""

import re
from dataclasses import replace

from lrviz.formats.script import containers, loaders, maths, naming, optimizers, schedulers
from lrviz.formats.script.machine import Machine
from lrviz.formats.script.memory import REAL, real_of
from lrviz.formats.script.operators import compare
from lrviz.formats.script.tree import Node, lines
from lrviz.formats.script.values import (
    CONSTANTS,
    UNSET,
    Call,
    Class,
    Code,
    Frame,
    Function,
    Items,
    Native,
    Partial,
    Record,
    Super,
    Unknown,
    Value,
    is_built,
)

_IS_A_CLASS = re.compile(r"_?[A-Z]\w*[a-z]\w*|SGD|LBFGS|LARS|LAMB")
_IS_INNER_STATE = re.compile(r"_lrs$|lambdas$|^_(schedul|milestones)")
_SIZES = ("num_examples", "num_rows", "samples", "n")


def member(m: Machine, owner: Record | Class, name: str, after: Class | None = None) -> Value:
    """What the classes of an instance give it, or a class itself has. UNSET if nothing."""
    made = owner if isinstance(owner, Class) else owner.cls
    lineage = made.lineage if made else []
    for each in lineage[lineage.index(after) + 1 :] if after in lineage else lineage:
        cell = each.frame.cells.get(name)
        if cell and cell.entry:
            value = m.load(cell)
            if not isinstance(value, Function) or value.kind == "staticmethod":
                return value
            if value.kind == "classmethod":
                return Partial(value, (made,))
            if isinstance(owner, Class):
                return value
            if not value.kind.endswith("property"):
                return Partial(value, (owner,))
            result = m.apply(value, owner)
            is_kept = value.kind == "cached_property" and not (m.loops or m.callback)
            return m.store(m.cell(owner, name), result) if is_kept else result
    return UNSET


def read(m: Machine, owner: Value, name: str, default: Value = UNSET) -> Value:
    """`owner.name`, or getattr with a default."""
    value = _found(m, owner, name)
    if value is not UNSET:
        return value
    if isinstance(owner, Unknown):
        is_wrapped = name in ("module", "_orig_mod") and not owner.origin
        return owner if is_wrapped else _of_unknown(m, owner, name)
    if isinstance(owner, Record) and name in ("module", "_orig_mod") and owner.cls:
        return owner  # DistributedDataParallel and torch.compile are taken for the model itself
    if default is not UNSET and not (isinstance(owner, Record) and owner.rest):
        return default
    if isinstance(owner, Record):
        return containers.missing(m, owner, f".{name}", "AttributeError")
    unknown = m.cause("data", f"the attribute {name}")
    return replace(unknown, name=name, owner=owner)


def _found(m: Machine, owner: Value, name: str) -> Value:
    match owner:
        case Frame():
            return m.global_name(owner, name)
        case Record():
            return _of_record(m, owner, name)
        case Unknown():
            return m.peek(m.sides[owner.key], name) if owner.key in m.sides else UNSET
        case Code():
            return _of_code(m, owner, name)
        case Class():
            return owner.node.name if name == "__name__" else member(m, owner, name)
        case Super():
            found = member(m, owner.instance, name, owner.after)
            return inherited(m, owner.instance, name) if found is UNSET else found
        case Items() | tuple() | range():
            if name in ("shape", "size"):
                size = loaders.length(m, owner)
                return (size,) if name == "shape" else size
            return containers.list_method(m, owner, name)
        case Function() if name == "__name__":
            return owner.name
        case _ if isinstance(owner, CONSTANTS):
            return containers.constant_method(m, owner, name)
    return UNSET


def _of_record(m: Machine, owner: Record, name: str) -> Value:
    real = real_of(owner)
    if real and is_built(real, "scheduler"):
        is_inside = real.text == "self"
        if schedulers.is_state(real, name) or (name in schedulers.HOOKS and not is_inside):
            return schedulers.attribute(m, real, name)
    if (value := m.peek(owner, name)) is not UNSET:
        return value
    if name in ("__dict__", "__class__"):
        return containers.as_dict(owner) if name == "__dict__" else owner.cls or UNSET
    value = member(m, owner, name)
    if real and is_built(real, "optimizer") and name == "step" and value is not UNSET:
        return Native(lambda call: _own_step(m, real, value, call))
    if value is UNSET and real:
        value = _of_code(m, real, name)
    if (
        value is UNSET
        and name in containers.DICT_METHODS
        and (owner.is_dict or not _is_model(owner))
    ):
        return containers.dict_method(m, owner, name)
    if value is UNSET and (own := m.framework("python", f"config_{name}")) is not UNSET:
        return Partial(own, (owner,))
    if (
        value is UNSET
        and name[:2] != "__"
        and (fallback := member(m, owner, "__getattr__")) is not UNSET
    ):
        return UNSET if owner.is_dict else m.apply(fallback, name)
    return value


def _is_model(record: Record) -> bool:
    return bool(record.cls and record.cls.unseen)


def _own_step(m: Machine, real: Code, step: Value, call: Call) -> Value:
    """The user's own optimizer. Its step() is an update, unless it leaves that to another."""
    body: list[Node] = []
    try:
        with m.writing(body):
            result = m.call(step, call)
    finally:
        m.body += body
    if not lines(body, "update"):
        optimizers.update(m, real)
    return result


def _of_code(m: Machine, owner: Code, name: str, written: str = "") -> Value:
    if owner.shape == "group":
        return optimizers.group_method(m, owner, name)
    if owner.shape == "rate" and name == "assign":
        return Native(lambda call: optimizers.set_rate(m, owner, call.values[0]))
    if is_built(owner) and name == "step" and not written:
        replaced = m.peek(m.side(f"built {min(each.id for each in owner.of)}"), name)
        if isinstance(replaced, Function | Partial):
            return replaced
    if is_built(owner, "optimizer"):
        return optimizers.attribute(m, owner, name)
    if is_built(owner):
        found = schedulers.attribute(m, owner, name, written)
        return (
            replace(found, of=owner.of) if isinstance(found, Native) and "step" in name else found
        )
    if owner.shape in ("list", "array", "groups"):
        return containers.list_method(m, owner, name)
    if name.startswith("assign") or name in ("fill_", "mul_", "copy_"):
        return Native(lambda _: m.need(m.cause("refusal", f"{name}(), which changes it in place")))
    return containers.constant_method(m, Code(owner.text), name)


def _of_unknown(m: Machine, owner: Unknown, name: str) -> Value:
    package = owner.origin.partition(".")[0]
    if package in maths.PACKAGES and name in maths.NUMBERS:
        return maths.NUMBERS[name]
    if owner.origin.endswith("SchedulerType"):
        return name.lower()
    if name == "param_groups" and isinstance(real := optimizers.adopted(m, owner), Code):
        return optimizers.attribute(m, real, name)
    is_keras = name in ("lr", "learning_rate") and owner.name.endswith("model.optimizer")
    if is_keras and isinstance(real := optimizers.adopted(m, owner, "keras"), Code):
        return optimizers.attribute(m, real, name)
    if name == "shape":
        return loaders.shape_of(m, owner)
    if name == "update" and owner.made_by == "globals":
        return Native(lambda call: _set_globals(m, owner, containers.update(m, m.record(), call)))
    if name in _SIZES and (
        name != "n" or "train" in owner.name
    ):  # its examples, where len() would count its batches
        examples = replace(owner, key=f"{owner.key}.{name}", wraps=None, batching=None, length=None)
        return loaders.length(m, replace(examples, name=f"{owner.name}.{name}", aliases=[]))
    if name == "optimizer" and (compiled := m.peek(m.side("keras"), name)) is not UNSET:
        return compiled
    if owner.origin and (known := imported(m, f"{owner.origin}.{name}")) is not UNSET:
        return known
    part = containers.part_of(m, owner, f".{name}")
    if isinstance(part, Unknown) and owner.origin:
        part.origin, part.is_object = f"{owner.origin}.{name}", is_class(name)
    return part


def _set_globals(m: Machine, names: Unknown, given: Record) -> None:
    for key, value in (*m.pairs(given).items(), *[(given.rest, None)] * bool(given.rest)):
        set_item(m, names, key, value)


def is_class(name: str) -> bool:
    """Whether a name is spelled like that of a class."""
    return _IS_A_CLASS.fullmatch(name) is not None


def imported(m: Machine, dotted: str) -> Value:
    """What lrviz has in place of a library's name, or UNSET."""
    package, name = naming.split(dotted)
    if name == "FLAGS":
        flags = m.side("FLAGS")
        flags.rest = flags.rest or m.unknown("FLAGS")
        return flags
    if package in maths.PACKAGES and name in maths.NUMBERS:
        return maths.NUMBERS[name]
    is_maths = name == "clip" and package != "optax"
    return m.framework(package, name) if package and not is_maths else UNSET


def inherited(m: Machine, instance: Value, name: str, base: Unknown | None = None) -> Value:
    """A method that an instance has from a base whose source is not here."""
    if real := real_of(instance):
        found = _of_code(m, real, name, "super()" * (real.text == "self"))
        if found is not UNSET:
            return found
    if name == "__init__" and isinstance(instance, Record) and instance.cls:
        bases = [base] if base else instance.cls.unseen
        return Native(lambda call: _initialise(m, instance, bases, call))
    if name in ("__setattr__", "__setitem__"):
        return Native(lambda call: containers.set_item(m, instance, *call.args[:2]))
    return Native(lambda _: m.cause("data", f"{name}() of a base class"))


def _initialise(m: Machine, instance: Record, bases: list[Unknown], call: Call) -> None:
    assert instance.cls
    for base in bases:
        dotted = base.origin or base.name
        last = naming.split(dotted)[1]
        if made := naming.constructor(dotted) or naming.scheduler_base(dotted):
            schedulers.build(m, made, call, instance)
        elif last == "Optimizer" or optimizers.IS_A_CLASS.search(last):
            if last == "Optimizer" and isinstance(
                defaults := call.named("params", "defaults").get("defaults"), Record
            ):
                call = Call(call.values[:1], {str(k): v for k, v in m.pairs(defaults).items()})
            name = instance.cls.node.name if last == "Optimizer" else dotted
            family = "keras" if naming.split(dotted)[0] in naming.KERAS else "torch"
            real = optimizers.build(
                m, f"__main__.{name}" if last == "Optimizer" else name, call, family
            )
            m.store(m.cell(instance, REAL), real)
        elif instance.is_dict:
            containers.update(m, instance, call)
        elif m.built_in(tuple(call.values)):
            m.unseen_call(base, call)


def write(m: Machine, owner: Value, name: str, value: Value) -> None:
    """`owner.name = value`."""
    real = real_of(owner) or (owner if is_built(owner) else None)
    if real and is_built(real, "scheduler") and schedulers.is_state(real, name):
        drives = frozenset().union(*(each.optimizers for each in real.of))
        if name == "optimizer" and m.built_in(value) - drives:
            m.need(m.cause("refusal", "a scheduler that is moved to another optimizer"))
        elif name != "optimizer":
            m.emit(f"{real.text}.{name} = {m.text(value)}", role="change", of=real.of)
    elif (
        real
        and is_built(real, "optimizer")
        and name in ("lr", "learning_rate")
        and all(each.family != "torch" for each in real.of)
    ):
        optimizers.set_rate(m, real, value)
    elif is_built(owner, "optimizer") and name == "param_groups" and not m.built_in(value):
        what = "param_groups, which is replaced. Set each group's lr instead"
        m.emit(m.text(m.cause("refusal", what)), role="change", of=owner.of)
    elif is_built(owner, "scheduler") and _IS_INNER_STATE.search(name):
        what = f"{name}, which lrviz cannot replace in a scheduler. Build a new scheduler instead"
        m.emit(m.text(m.cause("refusal", what)), role="change", of=owner.of)
    elif isinstance(owner, Code) and owner.of:
        m.store(m.cell(m.side(f"built {min(each.id for each in owner.of)}"), name), value)
    elif isinstance(owner, Record) and name == "__dict__":
        if getattr(value, "id", None) != owner.id:
            containers.update(m, owner, Call([value]))
    elif isinstance(owner, Record) and (setter := member(m, owner, f"{name}.setter")) is not UNSET:
        m.apply(setter, value)
    elif isinstance(owner, Class):
        value = m.store(m.cell(owner.frame, name), value)
        for cell, made in m.class_values.items():
            if cell.name == name and owner is next(
                (each for each in made.lineage if name in each.frame.cells), None
            ):
                m.store(cell, value)
    elif isinstance(owner, Record | Unknown):
        if isinstance(owner, Record):
            m.class_values.pop(m.cell(owner, name), None)
        containers.set_item(m, owner, name, value)


def item(m: Machine, owner: Value, key: Value) -> Value:
    """`owner[key]`."""
    if isinstance(owner, Code) and owner.shape in ("groups", "group"):
        return optimizers.group_item(m, owner, key)
    if (method := _own_method(m, owner, "__getitem__")) is not UNSET:
        return m.apply(method, key)
    if isinstance(key, Code) and not key.of:
        _throw_if_absent(m, owner, key)
        held = tuple(m.pairs(owner).values()) if isinstance(owner, Record) else m.content(owner)
        if isinstance(held, tuple) and any(
            isinstance(each, Function | Partial) and m.trains(each) for each in held
        ):
            chosen = m.cause("refusal", "a function that a counter picks. Call it under an if")
            return replace(chosen, hides_training=True)
    if isinstance(owner, Class):  # an enum's member by its name, or a generic class
        return read(m, owner, key) if isinstance(key, str) else owner
    if isinstance(owner, Unknown) and owner.origin.endswith("os.environ"):
        return m.apply(m.framework("os", "getenv"), key, UNSET)
    if isinstance(owner, Unknown) and owner.origin.endswith(".__dict__") and isinstance(key, str):
        return read(m, owner.owner, key)
    return containers.item(m, owner, key)


def _own_method(m: Machine, owner: Value, name: str) -> Value:
    return member(m, owner, name) if isinstance(owner, Record) and not owner.is_dict else UNSET


def _throw_if_absent(m: Machine, owner: Value, key: Code) -> None:
    """Where a table is read by a counter, and the script catches the miss."""
    if isinstance(owner, Record) and m.handler("KeyError"):
        m.branch(compare(m, "not in", key, owner), lambda: m.throw("KeyError"))
    elif isinstance(owner, Items | tuple) and m.handler("IndexError"):
        is_past = compare(m, ">=", key, loaders.length(m, owner))
        m.branch(is_past, lambda: m.throw("IndexError"))


def set_item(m: Machine, owner: Value, key: Value, value: Value) -> None:
    """`owner[key] = value`."""
    if isinstance(owner, Code) and owner.shape == "group":
        optimizers.set_group_item(m, owner, key, value)
    elif isinstance(owner, Code):
        containers.change_in_place(m, owner, f"[{m.text(key)}] = {m.text(value)}")
    elif isinstance(owner, Unknown) and owner.made_by == "globals":
        if isinstance(key, str):
            m.store(m.cell(owner.owner, key), value)
        else:
            m.note(f"globals() on {m.place} changes none of the settings.", True)
    elif isinstance(owner, Unknown) and owner.hides_training and key == "lr":
        m.need(owner)
    elif (method := _own_method(m, owner, "__setitem__")) is not UNSET:
        m.apply(method, key, value)
    else:
        containers.set_item(m, owner, key, value)
