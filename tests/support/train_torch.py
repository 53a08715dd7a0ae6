"""Trains a two-part torch model with an export. Runs without lrviz; see exports.py."""

import runpy
import warnings
from collections import OrderedDict

import torch

warnings.filterwarnings("error", ".*lr_scheduler")  # as when it is stepped in the wrong order


def _build(export):
    code = runpy.run_path(export)
    backbone = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.LayerNorm(1))
    model = torch.nn.Sequential(OrderedDict(backbone=backbone, head=torch.nn.Linear(1, 1)))
    optimizer = code["build_optimizer"](model.double())
    return code, model, optimizer, code["build_scheduler"](optimizer)


def _weights(model):
    backbone, head = model.backbone, model.head
    return {
        "backbone": backbone[0].weight,
        "backbone bias": backbone[0].bias,
        "backbone norm": backbone[1].weight,
        "head": head.weight,
        "head bias": head.bias,
    }


def _updates(model, optimizer, scheduler, updates, start=0.0, gradient=1.0):
    """How far each update moves each weight from `start`, given one constant gradient."""
    moves = {name: [] for name in _weights(model)}
    for _ in range(updates):
        for parameter in model.parameters():
            torch.nn.init.constant_(parameter, start)
        optimizer.zero_grad()
        (gradient * sum(parameter.sum() for parameter in model.parameters())).backward()
        optimizer.step()
        scheduler.step()
        for name, weight in _weights(model).items():
            moves[name].append(start - weight.item())
    return moves


def _state(model, optimizer):
    state = optimizer.state.get(model.head.weight, {})
    return {"moment": float(state.get("exp_avg", 0)), "head": model.head.weight.item()}


def rates(export, updates):
    _, _, optimizer, scheduler = _build(export)
    optimizer.step()
    seen = []
    for _ in range(updates):
        seen.append(optimizer.param_groups[0]["lr"])
        scheduler.step()
    return seen


def train(export, updates, start=0.0, gradient=1.0, save=None):
    _, model, optimizer, scheduler = _build(export)
    moves = _updates(model, optimizer, scheduler, updates, start, gradient)
    if save:
        state = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
        torch.save({key: part.state_dict() for key, part in state.items()}, save)
    return moves | {"state": _state(model, optimizer)}


def resume(export, updates, checkpoint):
    _, model, optimizer, scheduler = _build(export)
    saved = torch.load(checkpoint)
    optimizer.load_state_dict(saved["optimizer"])
    scheduler.load_state_dict(saved["scheduler"])
    return _updates(model, optimizer, scheduler, updates)


def branch(export, checkpoint, start=0.0, gradient=1.0, save=None, updates=None):
    code, model, optimizer, scheduler = _build(export)
    code["load_trunk_checkpoint"](model, optimizer, scheduler, checkpoint)
    state = _state(model, optimizer)
    updates = updates or code["TOTAL_STEPS"] - scheduler.last_epoch
    moves = _updates(model, optimizer, scheduler, updates, start, gradient)
    if save:
        torch.save({"optimizer": optimizer.state_dict(), "scheduler": scheduler.state_dict()}, save)
    return moves | {"state": state}


def settings(export):
    code, _, optimizer, _ = _build(export)
    given = optimizer.defaults
    scaler = code.get("build_grad_scaler")
    return {
        "class": type(optimizer).__name__,
        "betas": given.get("betas"),
        "epsilon": given.get("eps"),
        "momentum": given.get("momentum"),
        "loss_scale": scaler and scaler("cpu").get_scale(),
    }
