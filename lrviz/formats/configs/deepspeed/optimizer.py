"""The `optimizer` of a DeepSpeed config, read and written."""

from lrviz.formats.configs.section import Section
from lrviz.formats.context import given
from lrviz.formats.optimizer_keys import keywords_in, optimizer_keys
from lrviz.libraries.codegen.optimizer_call import call_in
from lrviz.model.errors import Inexpressible
from lrviz.model.fields import Data, parse_flag
from lrviz.model.optimizer import OptimizerSettings
from lrviz.model.quantities import parse_number

# DeepSpeed takes these names for classes of its own, and any other from torch.optim.
_ITS_OWN = ("lion", "muon")
_FLAGS = ("adam_w_mode", "torch_adam", "fp32_optimizer_states")


def read(top: Section) -> Data:
    """A schedule's `optimizer` key, if the config has an optimizer."""
    optimizer = top.section("optimizer")
    if not optimizer.data:
        return {}
    name, params = (optimizer.optional("type", str) or "AdamW").strip(), optimizer.section("params")
    if name.lower() == "adam" and params.optional("adam_w_mode", parse_flag) is not False:
        name = "AdamW"
    name = "Lamb" if name.lower() == "lamb" else name
    name = f"DeepSpeed's {name}" if name.lower() in _ITS_OWN else name
    keywords = keywords_in(params, *_FLAGS)
    if name.lower() == "adamw":
        keywords.setdefault("weight_decay", 0.0)
    keys = optimizer_keys(name, "torch", keywords, top.reading.report)
    scale = top.section("fp16").optional("loss_scale", parse_number)
    return {"optimizer": keys | given(loss_scale=scale or None)}


def over_trainers(top: Section, trainers: Data) -> Data:
    """The keys under `optimizer` for a Trainer, which builds the config's if that has one."""
    own = read(top).get("optimizer")
    if not own:
        return trainers
    params = top.section("optimizer").section("params").data
    names = {"weight_decay": "weight_decay"}
    if own["name"] in ("adamw", "adam", "lamb"):
        names |= {"betas": "betas", "eps": "epsilon"}
    automatic = (ours for theirs, ours in names.items() if params.get(theirs) == "auto")
    return dict(own) | {key: trainers[key] for key in automatic if key in trainers}


def write(settings: OptimizerSettings, lr: float) -> Data:
    """The config's `optimizer`."""
    call = call_in("torch", settings).exact("A DeepSpeed config")
    made = call.made
    if made.short_name.lower() in _ITS_OWN or made.name.startswith("transformers."):
        raise Inexpressible(f"A DeepSpeed config cannot name {made.name}. Export to torch instead.")
    params = {"lr": lr} | ({"weight_decay": settings.weight_decay} if made.decay_key else {})
    params |= call.args | ({"adam_w_mode": False} if settings.name == "adam" else {})
    if settings.name in ("adam", "adamw") and settings.args:
        params["torch_adam"] = True  # its fused Adam has no amsgrad
    return {"type": made.short_name, "params": params}
