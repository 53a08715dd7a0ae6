"""A long script loses nothing without a word."""

from lrviz.formats import read

STEP_LR = "torch.optim.lr_scheduler.StepLR(torch.optim.SGD(p, lr=1), 3)"


def schedule_in(text):
    return read(f"import torch\n{text}", values={"steps": 9, "lr": 1}).timeline()


def test_a_scheduler_class_is_found_after_many_others():
    others = "".join(f"class Layer{index}: pass\n" for index in range(50))
    own = """class Halving(torch.optim.lr_scheduler.LRScheduler):
    def get_lr(self): return [lr * 0.5**self.last_epoch for lr in self.base_lrs]"""
    assert schedule_in(others + own).name == "Halving"


def test_what_a_limit_leaves_out_is_reported():
    functions = "".join(f"def make{index}(): return {STEP_LR}\n" for index in range(41))
    ignored = " ".join(schedule_in(functions).meta["read"]["ignored"])
    assert "make40(), past the limit" in ignored
    assert "the last 20 optimizers" in ignored
