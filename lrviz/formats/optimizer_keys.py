"""From an optimizer's class and keywords, in a config or a script, to a schedule's keys."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from lrviz.formats.configs.section import Section
from lrviz.formats.context import Report, given
from lrviz.model.errors import InputError
from lrviz.model.fields import Data, as_it_is
from lrviz.model.optimizer import OPTIMIZERS, Optimizer, argument_defaults, parse_argument
from lrviz.model.optimizer_classes import OptimizerClass, class_named, members_of

# The readers deal with these, or they say nothing about the updates.
_NOT_SETTINGS = re.compile(
    r"_.*|lr|learning_rate|params|name|decay|gradient_accumulation_steps|"
    r"jit_compile|is_legacy_optimizer|class_path"
)
_PACKAGES = {"tensorflow": "keras", "tf": "keras", "tf_keras": "keras"}
_MOST_KEYWORDS = 40


def class_of(dotted: str, framework: str) -> OptimizerClass | None:
    """None for a third party's. A name without its package is taken for the framework's own."""
    package, short_name = dotted.partition(".")[0], dotted.rpartition(".")[2]
    package = _PACKAGES.get(package, package) if "." in dotted else framework
    if dotted in ("Lamb", "pytorch_optimizer.Lamb"):
        return members_of("LAMB")[framework]
    return None if ".contrib." in dotted else class_named(package, short_name)


def keywords_in(section: Section, *skipped: str) -> Data:
    """The optimizer's keywords in a config. One that has no value is reported, never asked for."""
    first = list(section.data)[:_MOST_KEYWORDS]
    keys = [key for key in first if key not in skipped and not _NOT_SETTINGS.fullmatch(str(key))]
    return given(**{str(key): section.optional(key, as_it_is) for key in keys})


def optimizer_keys(
    dotted: str, framework: str, keywords: Mapping[str, Any], report: Report
) -> Data:
    """The keys under `optimizer`. What they cannot hold is named in the report."""
    if dotted in ("transformers.AdamW", "transformers.optimization.AdamW"):  # it left for torch's
        dotted, keywords = "torch.optim.AdamW", {"weight_decay": 0.0, "eps": 1e-6, **keywords}
    if made := class_of(dotted, framework):
        return _keys_of(made, keywords, report)
    kind = next((k for k in ("lamb", "sgd") if k in dotted.rpartition(".")[2].lower()), "adamw")
    stand_in = members_of(OPTIMIZERS[kind])[framework]
    is_alike = re.search("adam|lamb|sgd", dotted, re.IGNORECASE)
    shared = {k: v for k, v in keywords.items() if k in stand_in.defaults and is_alike}
    shared |= given(weight_decay=keywords.get("weight_decay"))
    return _keys_of(stand_in, shared, Report()) | not_kept(dotted, report, kind)


def keras_optimizer_keys(name: str, keywords: Data, report: Report) -> Data:
    """A schedule's `optimizer` keys, from a Keras optimizer's class name and keywords."""
    if name.endswith("AdamWeightDecay"):  # transformers had it, before Keras had AdamW
        name, keywords = "AdamW", dict(keywords)
        keywords["weight_decay"] = keywords.pop("weight_decay_rate", None) or 0.0
    return optimizer_keys(name, "keras", keywords, report)


def not_kept(name: str, report: Report, stand_in: str = "adamw") -> Data:
    """The keys for an optimizer that lrviz cannot build. The report names its stand-in."""
    name = "".join(filter(str.isprintable, name)).strip()[-60:] or "an unnamed optimizer"
    report.ignored.append(
        f"The optimizer {name}, which is not kept: lrviz cannot build it. "
        f"Exported code has {OPTIMIZERS[stand_in]} in its place, and says so."
    )
    return {"third_party": name}


def _keys_of(made: OptimizerClass, keywords: Mapping[str, Any], report: Report) -> Data:
    decay_key = made.decay_key or ("weight_decay" if made.framework == "optax" else "")
    defaults = made.defaults | {decay_key: None}
    args: Data = {}
    for key, value in list(keywords.items())[:_MOST_KEYWORDS]:
        with suppress(ValueError):
            if key in defaults:
                args[key] = parse_argument(key, value, defaults[key])
    taken, decay = list(args), args.pop(decay_key, None)
    name = next((k for k, family in OPTIMIZERS.items() if family == made.family), made.name)
    settings, usual = made.settings(args), Optimizer(name=name).settings()
    own = {"weight_decay": made.default_decay if decay is None else decay}
    if name == "sgd":
        own["momentum"] = settings["momentum"]
    elif name in OPTIMIZERS:
        own |= {"betas": (settings["beta_1"], settings["beta_2"]), "epsilon": settings["epsilon"]}
    own = {k: v for k, v in own.items() if v != getattr(usual, k) or k in keywords}
    kept = valid_settings(own | given(loss_scale=keywords.get("loss_scale_factor")))

    others = argument_defaults(name)
    lost = [
        key
        for key, value in list(keywords.items())[:_MOST_KEYWORDS]
        if key not in (*taken, "loss_scale_factor") and value is not None
        if key in defaults or not _NOT_SETTINGS.fullmatch(key)
    ]
    report.ignored += [
        f"{key[:60]} of {made.short_name}, which exports leave out: "
        "lrviz keeps only the plain values of the arguments that it knows."
        for key in (*lost, *(key for key in own if key not in kept))
    ]
    extra = {key: value for key, value in args.items() if value != others.get(key, value)}
    return {"name": name, "no_decay": []} | kept | given(args=extra)


def valid_settings(keys: Data) -> Data:
    """Without those that lrviz has no form for. They do not bear on the rate."""
    valid = {}
    for key, value in keys.items():
        with suppress(InputError):
            Optimizer.from_data({key: value})
            valid[key] = value
    return valid
