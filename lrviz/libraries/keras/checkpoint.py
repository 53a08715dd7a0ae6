"""How a run with a Keras schedule or callback is saved and resumed."""

from lrviz.libraries.spec import Checkpoint
from lrviz.model.call import Plan, Way

_CODE = '''\
def save_checkpoint(path, model):
    """The path ends in .weights.h5. The file holds the optimizer's variables too."""
    model.save_weights(path)


def resume(path, model, loss):
    model.compile(optimizer=build_optimizer(model), loss=loss)
    # An optimizer that is not built yet loads nothing, and counts from 0 again.
    model.optimizer.build(model.trainable_variables)
    model.load_weights(path)
'''

_FIT = """

def fit_the_rest(model, epochs_done, epochs, *data, **options):
    # Without initial_epoch, the callback counts its epochs from 0 again.
{note}    callbacks = [build_callback()]
    return model.fit(
        *data, initial_epoch=epochs_done, epochs=epochs, callbacks=callbacks, **options
    )
"""

_FORGETS_METRIC = "    # No checkpoint holds its best metric or its wait, so a cut may come late.\n"


def _code(plan: Plan) -> str:
    fit = _FIT.format(note=_FORGETS_METRIC if plan.metric else "")
    return _CODE if plan.lr is None else _CODE + fit


def _ways(plan: Plan) -> dict[Way, str]:
    if plan.lr is None:
        return {
            "right": "With the optimizer's iteration count",
            "no-optimizer": "Without the optimizer's iteration count",
        }
    return {
        "right": "With the optimizer's state and initial_epoch",
        "no-initial-epoch": "Without initial_epoch",
        "no-optimizer": "Without the optimizer's state",
    }


CHECKPOINT = Checkpoint(
    code=_code,
    ways=_ways,
    how_to_continue="Compile with its export, build the optimizer, then call load_weights: "
    "load_model would bring back the old schedule.",
)
