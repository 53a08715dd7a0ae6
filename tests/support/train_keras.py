"""Trains a two-part Keras model with an export, through `fit`. Runs without lrviz."""

import runpy
import warnings

import keras
import numpy as np
import tensorflow as tf


@keras.saving.register_keras_serializable(package="tests")
class WeightSum(keras.Model):
    """Its output is the sum of its weights times its input, so the input is every gradient."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        # A nested functional model, whose name is not part of its weights' paths.
        inputs = keras.Input((1,))
        outputs = keras.layers.LayerNormalization()(keras.layers.Dense(1, name="body")(inputs))
        self.backbone = keras.Model(inputs, outputs, name="backbone")
        self.head = keras.layers.Dense(1, name="head")

    def build(self, shape):
        self.head.build(shape)

    def call(self, x):
        return x * sum(keras.ops.sum(weight) for weight in self.trainable_weights)


@keras.saving.register_keras_serializable(package="tests")
def output_as_loss(_, output):
    return output


def _build(export, give_model=True):
    code = runpy.run_path(export)
    model = WeightSum()
    model(np.zeros((1, 1)))
    optimizer = code["build_optimizer"](model) if give_model else code["build_optimizer"]()
    model.compile(optimizer=optimizer, loss=output_as_loss)
    return code, model


def _weights(model):
    _, dense, norm = model.backbone.layers
    return {
        "backbone": dense.kernel,
        "backbone bias": dense.bias,
        "backbone norm": norm.gamma,
        "head": model.head.kernel,
        "head bias": model.head.bias,
    }


def _updates(model, updates, accumulation, start=0.0, gradient=1.0):
    """How far each update moves each weight from `start`, given one constant gradient."""
    moves = {name: [] for name in _weights(model)}

    def reset(batch, logs):
        if batch % accumulation == 0:
            for weight in model.trainable_weights:
                weight.assign(np.full(weight.shape, start))

    def record(batch, logs):
        if batch % accumulation == accumulation - 1:
            for name, weight in _weights(model).items():
                moves[name].append(start - weight.numpy().item())

    x = np.full((updates * accumulation, 1), gradient, dtype="float32")
    recorder = keras.callbacks.LambdaCallback(on_train_batch_begin=reset, on_train_batch_end=record)
    model.fit(x, x, batch_size=1, verbose=0, callbacks=[recorder])
    return moves


def _state(model):
    names = [v for v in model.optimizer.variables if v.name.endswith("head_kernel_momentum")]
    moment = names[0].numpy().item() if names else 0.0
    return {"moment": moment, "head": model.head.kernel.numpy().item()}


def rates(export, updates):
    """From a schedule that has been through Keras's serialisation."""
    schedules = keras.optimizers.schedules
    built = runpy.run_path(export)["build_schedule"]()
    schedule = schedules.deserialize(schedules.serialize(built))
    compiled = tf.function(schedule, input_signature=[tf.TensorSpec([], tf.int64)])
    return [float(compiled(step)) for step in range(updates)]


def train(export, updates, start=0.0, gradient=1.0, save=None, give_model=True):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        code, model = _build(export, give_model)
    moves = _updates(model, updates, code.get("ACCUMULATION", 1), start, gradient)
    if save:
        model.save(save)
    said = [str(each.message) for each in caught if each.category is UserWarning]
    return moves | {"state": _state(model), "warnings": said}


def resume(export, updates, checkpoint):
    code = runpy.run_path(export)
    return _updates(keras.saving.load_model(checkpoint), updates, code.get("ACCUMULATION", 1))


def resume_with_exclusions(export, updates, checkpoint):
    """The way that the export's comment gives."""
    code, model = _build(export)
    model.optimizer.build(model.trainable_variables)
    model.load_weights(checkpoint)
    return _updates(model, updates, code.get("ACCUMULATION", 1), start=1.0, gradient=0.0)


def branch(export, checkpoint, start=0.0, gradient=1.0, save=None, updates=None):
    code, model = _build(export)
    left = code["TOTAL_STEPS"] - code["load_trunk_checkpoint"](model, checkpoint)
    state = _state(model)
    moves = _updates(model, updates or left, code.get("ACCUMULATION", 1), start, gradient)
    if save:
        model.save(save)
    return moves | {"state": state}


def settings(export):
    optimizer = _build(export, give_model=False)[1].optimizer
    given = optimizer.get_config()
    return {
        "class": type(optimizer).__name__,
        "betas": [given["beta_1"], given["beta_2"]] if "beta_1" in given else None,
        "epsilon": given.get("epsilon"),
        "momentum": given.get("momentum"),
        "loss_scale": given["loss_scale_factor"],
    }
