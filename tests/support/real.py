"""The real frameworks in this process, driven the plain way, as the oracle for lrviz's workers."""

import importlib
import math
import os

os.environ.update(DS_ACCELERATOR="cpu")
os.environ.update(KERAS_BACKEND="tensorflow", JAX_PLATFORMS="cpu", CUDA_VISIBLE_DEVICES="-1")

import jax
import keras
import numpy as np
import tensorflow as tf
import torch

import lrviz
from lrviz.model.catalog import CONSTRUCTORS
from lrviz.model.metric import metric_values
from tests.support import timm_loop


def exported(workspace, target, name=None):
    code = {"__name__": "export"}
    exec(lrviz.export(workspace, target, name), code)
    return code


def construct(node, **shared):
    """Builds what a workspace file's {call, args} says."""
    if isinstance(node, list):
        return [construct(item, **shared) for item in node]
    if not isinstance(node, dict):
        return node
    if "function" in node:
        return eval(node["function"], {"math": math})
    if "call" not in node:
        return {int(key) if key.isdecimal() else key: value for key, value in node.items()}
    constructor = CONSTRUCTORS[node["call"]]
    real = getattr(importlib.import_module(constructor.module), constructor.attribute)
    return real(
        **shared, **{key: construct(value, **shared) for key, value in node["args"].items()}
    )


def deepspeed_scheduler(config, optimizer):
    """As DeepSpeed's engine finds it: among its own classes, or else among torch's."""
    own = importlib.import_module("deepspeed.runtime.lr_schedules")
    kind, params = config["scheduler"]["type"], config["scheduler"]["params"]
    return (getattr(own, kind, None) or getattr(torch.optim.lr_scheduler, kind))(
        optimizer, **params
    )


def metrics_for(timeline):
    native = timeline.native
    count = timeline.total // (timeline.run.epoch_steps if native.step_every == "epoch" else 1)
    return metric_values(native.metric, count) if native.metric else None


def torch_loop(optimizer, scheduler, updates, epoch=1, metrics=None, batches=1, group=0):
    """Steps the scheduler after each batch, or with `epoch` after that many updates."""
    if isinstance(scheduler, timm_loop.schedulers.scheduler.Scheduler):
        return timm_loop.train(optimizer, scheduler, updates, epoch, group=group)
    rates = []
    for batch in range(updates * batches):
        if batch % batches == batches - 1:
            rates.append(optimizer.param_groups[group]["lr"])
            optimizer.step()
        if (batch + 1) % epoch == 0:
            scheduler.step(*([] if metrics is None else [metrics[batch // epoch]]))
    return rates


def sgd(lr):
    return torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], lr=lr)


def keras_calls(schedule, updates):
    compiled = tf.function(schedule, input_signature=[tf.TensorSpec([], tf.int64)])
    return [float(compiled(step)) for step in range(updates)]


def keras_fit(optimizer, callback, epochs, epoch, metrics):
    """The rate at each update of a real `fit`, whose logs are given the metric."""
    rates = []
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile(optimizer, "mse")
    feed = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda batch, logs: rates.append(float(optimizer.learning_rate)),
        on_epoch_end=lambda n, logs: logs.update(val_loss=0 if metrics is None else metrics[n]),
    )
    x = np.zeros((epoch, 1))
    model.fit(x, x, batch_size=1, epochs=epochs, callbacks=[feed, callback], verbose=0)
    return rates


def optax_calls(schedule, updates):
    compiled = jax.jit(schedule)
    return [float(compiled(step)) for step in range(updates)]
