"""timm's real schedulers in this process, without its __init__, which needs torchvision."""

import sys
from importlib import import_module, util

sys.modules.setdefault("timm", util.module_from_spec(util.find_spec("timm")))
schedulers = import_module("timm.scheduler")


def train(optimizer, scheduler, updates, epoch, start=0, group=0):
    """As train.py does, it makes both calls, and leaves the choice to the scheduler."""
    rates = []
    for made in range(start + 1, updates + 1):
        rates.append(optimizer.param_groups[group]["lr"])
        optimizer.step()
        scheduler.step_update(num_updates=made)
        if made % epoch == 0:
            scheduler.step(made // epoch)
    return rates
