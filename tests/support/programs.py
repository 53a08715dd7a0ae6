"""Programs written out by hand, opened as a script's would be."""

from lrviz.formats.context import Reading, Values
from lrviz.formats.loop import workspace_of
from lrviz.formats.workspace_file import from_data
from lrviz.model.program import Program
from lrviz.model.run import Run

LR = "torch.optim.lr_scheduler"
SGD = "o = torch.optim.SGD([{}], lr=0.1)\n"
EPOCHS = "for e in range(6):\n    for i in range(5):\n        o.step()\n"  # 30 updates
EACH_EPOCH, EACH_UPDATE = f"{EPOCHS}    s.step()\n", f"{EPOCHS}        s.step()\n"


def program(source):
    """Its first line is line 11 of train.py."""
    lines = [f"train.py:{11 + index}" for index in range(source.count("\n") + 1)]
    return Program.from_data({"source": source, "lines": lines})


def opened(source, steps=None, **options):
    run = Run(steps=steps) if steps else Run()
    reading = Reading("train.py", Values(run=run))
    return from_data(workspace_of(program(source), reading, **options), run)


def fitted_by_keras(callback, rate=0.1, epochs=6):
    return (
        f"o = keras.optimizers.SGD(learning_rate={rate})\nc = keras.callbacks.{callback}\n"
        f"c.set_model(o)\nc.on_train_begin()\nfor e in range({epochs}):\n    c.on_epoch_begin(e)\n"
        "    for i in range(5):\n        o.step()\n    c.on_epoch_end(e)\n"
    )
