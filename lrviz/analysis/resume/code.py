"""The code that resumes correctly. It calls the functions that lrviz's exports define."""

from lrviz.analysis.ports import ported
from lrviz.libraries.registry import Backend
from lrviz.libraries.transformers.trainer import SCHEDULER_TRAINER
from lrviz.model.timeline import Timeline

_TORCH = '''\
import torch


def save_checkpoint(path, model, optimizer, scheduler):
    """Call it after scheduler.step()."""
    parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    torch.save({name: part.state_dict() for name, part in parts.items()}, path)


def resume(path, model):
    # Build both before loading either: a new scheduler overwrites the optimizer's rate.
    optimizer = build_optimizer(model)
    scheduler = build_scheduler(optimizer)
    checkpoint = torch.load(path, map_location="cpu")
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    scheduler.load_state_dict(checkpoint["scheduler"])
    return optimizer, scheduler
'''

_KERAS = '''\
def save_checkpoint(path, model):
    """The path ends in .weights.h5. The file holds the optimizer's variables too."""
    model.save_weights(path)


def resume(path, model, loss):
    model.compile(optimizer=build_optimizer(model), loss=loss)
    # An optimizer that is not built yet loads nothing, and counts from 0 again.
    model.optimizer.build(model.trainable_variables)
    model.load_weights(path)
'''

_KERAS_FIT = """

def fit_the_rest(model, epochs_done, epochs, *data, **options):
    # Without initial_epoch, the callback counts its epochs from 0 again.
{note}    callbacks = [build_callback()]
    return model.fit(
        *data, initial_epoch=epochs_done, epochs=epochs, callbacks=callbacks, **options
    )
"""

_FORGETS_METRIC = "    # No checkpoint holds its best metric or its wait, so a cut may come late.\n"

_OPTAX = '''\
import jax
import numpy as np


def save_checkpoint(path, params, state):
    """The path ends in .npz. The schedule's count is in the optimizer's state."""
    np.savez(path, *jax.tree.leaves((params, state)))


def resume(path, params):
    optimizer = build_optimizer()
    # A new state counts from 0, so take only its structure.
    structure = jax.tree.structure((params, optimizer.init(params)))
    with np.load(path) as saved:
        params, state = jax.tree.unflatten(structure, list(saved.values()))
    return optimizer, params, state
'''

_DEEPSPEED_NOTE = (
    "# Under DeepSpeed's engine, save_checkpoint and load_checkpoint handle both states.\n"
)

# Trainer builds the optimizer, since the checkpoint fits only its own parameter groups.
_TRAINER = """\
trainer = MyTrainer(model, args, ...)  # as before, with max_steps={total}
trainer.train(resume_from_checkpoint=path)
"""


def trainer_code(total: int) -> str:
    """Goes on from a Trainer's checkpoint with an exported scheduler."""
    return f"{SCHEDULER_TRAINER}\n\n{_TRAINER.format(total=total)}"


def correct_code(timeline: Timeline, backend: Backend) -> str:
    plan = backend.plan(ported(timeline, backend))
    if backend.name == "optax":
        return _OPTAX
    if backend.name != "keras":
        return _DEEPSPEED_NOTE * (backend.name == "deepspeed") + _TORCH
    if plan.lr is None:
        return _KERAS
    return _KERAS + _KERAS_FIT.format(note=_FORGETS_METRIC if plan.metric else "")
