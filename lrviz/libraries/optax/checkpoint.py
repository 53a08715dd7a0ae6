"""How a run with an optax schedule is saved and resumed."""

from lrviz.libraries.spec import Checkpoint

_CODE = '''\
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

CHECKPOINT = Checkpoint(
    code=lambda plan: _CODE,
    ways=lambda plan: {
        "right": "With the optimizer's count",
        "no-optimizer": "Without the optimizer's count",
    },
    how_to_continue="Give its export the checkpoint's optimizer state.",
)
