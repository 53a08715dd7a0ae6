"""An optimizer as the user wrote it, and with every default filled in."""

from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from lrviz.model.errors import FieldError, Problem, refuse
from lrviz.model.fields import Model, Name, Positive, list_of, number_where, one_of
from lrviz.model.limits import MAX_GROUPS, MAX_PATTERNS

OPTIMIZERS = {"adamw": "AdamW", "adam": "Adam", "sgd": "SGD", "lamb": "LAMB"}
DEFAULT_BETAS = (0.9, 0.999)
DEFAULT_NO_DECAY = ("bias", "LayerNorm", "layer_norm")

_BelowOne = Annotated[float, number_where(lambda number: number < 1, "at least 0 and under 1")]
_Decay = Annotated[float, number_where(lambda number: number >= 0, "a number such as 0.1")]
_Scale = Annotated[
    float, number_where(lambda scale: 1e-9 <= scale <= 1e9, "a positive number, 1e-9 to 1e9")
]
_Patterns = Annotated[tuple[Name, ...], list_of("name parts", MAX_PATTERNS, allow_single=True)]


def _pair(value: object) -> object:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("it must be two numbers, such as [0.9, 0.999].")
    return value


class Group(Model):
    name: Name
    match: _Patterns
    lr_scale: _Scale

    @model_validator(mode="after")
    def _matches_something(self) -> Self:
        if not self.match:
            raise FieldError(Problem(("match",), "is empty. Give a part of a parameter's name."))
        return self


@dataclass(frozen=True)
class OptimizerSettings:
    name: str
    weight_decay: float
    betas: tuple[float, float]
    epsilon: float
    momentum: float
    loss_scale: float | None
    no_decay: tuple[str, ...]
    spares_norm_layers: bool
    groups: tuple[Group, ...]

    @property
    def has_exclusions(self) -> bool:
        return self.weight_decay > 0 and bool(self.no_decay)

    @property
    def differences(self) -> list[str]:
        """Where the frameworks move the weights differently although their rates agree."""
        notes = []
        if self.weight_decay and self.name in ("adam", "sgd"):
            notes.append(
                f"With {OPTIMIZERS[self.name]}, torch and optax add weight decay to the gradient, "
                "while Keras shrinks the weights by rate × decay, as AdamW does."
            )
        if self.name == "sgd" and self.momentum:
            notes.append(
                "With SGD, torch and optax apply the current rate to the whole momentum, "
                "while Keras keeps each past gradient at the rate of its own step."
            )
        if self.name == "lamb" and self.weight_decay:
            notes.append(
                "optax's LAMB puts weight decay inside the trust ratio, while Keras's and "
                "pytorch_optimizer's shrink the weights by rate × decay."
            )
        if self.name == "lamb":
            notes.append(
                "pytorch_optimizer's LAMB caps a weight's norm at 10 and corrects for bias in "
                "another way than Keras's and optax's."
            )
        return notes

    def as_rows(self) -> dict[str, str]:
        """The settings that bear on this optimizer, for comparing two of them."""
        moments = {"betas": self.betas, "epsilon": self.epsilon}
        no_decay = [*self.no_decay, *["normalisation layers"] * self.spares_norm_layers]
        groups = (f"{g.name} ({', '.join(g.match)}) × {g.lr_scale:g}" for g in self.groups)
        rows = {
            "optimizer": OPTIMIZERS[self.name],
            "weight_decay": self.weight_decay,
            **({"momentum": self.momentum} if self.name == "sgd" else moments),
            "no_decay": ", ".join(no_decay) if self.has_exclusions else None,
            "loss_scale": self.loss_scale,
            "groups": "; ".join(groups) or None,
        }
        return {key: str(value) for key, value in rows.items() if value is not None}


class Optimizer(Model):
    name: Annotated[str, one_of("optimizer", tuple(OPTIMIZERS))] | None = None
    weight_decay: _Decay | None = None
    betas: Annotated[tuple[_BelowOne, _BelowOne], BeforeValidator(_pair)] | None = None
    epsilon: Positive | None = None
    momentum: _BelowOne | None = None
    loss_scale: Positive | None = None
    no_decay: _Patterns | None = None
    groups: Annotated[tuple[Group, ...], list_of("groups", MAX_GROUPS)] | None = None

    @model_validator(mode="after")
    def _group_names_are_unique(self) -> Self:
        names = [group.name for group in self.groups or ()]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise refuse(("groups", index, "name"), name, "another group has that name.")
        return self

    def over(self, base: "Optimizer") -> "Optimizer":
        """`base` with this optimizer's keys laid over it."""
        return Optimizer.from_data(base.to_data() | self.to_data())

    def settings(self) -> OptimizerSettings:
        name = self.name or "adamw"
        default_decay = 0.01 if name in ("adamw", "lamb") else 0.0
        default_epsilon = 1e-6 if name == "lamb" else 1e-8
        return OptimizerSettings(
            name=name,
            weight_decay=default_decay if self.weight_decay is None else self.weight_decay,
            betas=self.betas or DEFAULT_BETAS,
            epsilon=self.epsilon or default_epsilon,
            momentum=(self.momentum or 0.0) if name == "sgd" else 0.0,
            loss_scale=self.loss_scale,
            no_decay=DEFAULT_NO_DECAY if self.no_decay is None else self.no_decay,
            spares_norm_layers=self.no_decay is None,
            groups=self.groups or (),
        )
