"""Ways of writing a training script that published projects have."""

import pytest

import lrviz
from lrviz.formats import read

SGD = "import torch\noptimizer = torch.optim.SGD(model.parameters(), lr=1.0)\n"
HALVING = """
scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, {gamma})
for epoch in range({first}, 4):
    optimizer.step()
    scheduler.step()
"""
CONFIG = """
from yacs.config import CfgNode
class Config:
    def __init__(self):
        self.own = CfgNode()
        self.own.SOLVER = CfgNode()
        self.own.SOLVER.GAMMA = 0.1
        self.own.merge_from_list(["SOLVER.GAMMA", "0.5"])
    def __getattr__(self, name):
        return self.own.__getattr__(name)
"""
SWAPPED = """
from functools import partial
def make(peak):
    def rate(peak, epoch):
        return {rate}
    return partial(rate, peak)
rate_at = make(1.0)
for epoch in range(4):
    if epoch == 2:
        rate_at = make(0.1)
    optimizer.param_groups[0]["lr"] = rate_at(epoch)
    optimizer.step()
"""


def rates(code, **values):
    return list(lrviz.trace(read(code, values=values)).lr)


@pytest.mark.parametrize(
    ("setup", "gamma", "first"),
    [
        ("x = x.cuda(async=True)", "0.5", "0"),
        ("try:\n    print 'at %d' % 1\nexcept IOError, error:\n    pass", "0.5", "0"),
        (CONFIG, "Config().SOLVER.GAMMA", "0"),
        (
            "p = argparse.ArgumentParser()\np.add_argument('--gamma', default=0.5)\n"
            "state = {k: v for k, v in p.parse_args()._get_kwargs()}",
            "state['gamma']",
            "0",
        ),
        (
            "try:\n    saved = torch.load(path)\n    optimizer.load_state_dict(saved['o'])\n"
            "    done = saved['n']\nexcept:\n    done = 0",
            "0.5",
            "done",
        ),
    ],
)
def test_the_setup_before_the_loop_is_understood(setup, gamma, first):
    assert rates(SGD + setup + HALVING.format(gamma=gamma, first=first)) == [1, 0.5, 0.25, 0.125]


def test_a_partial_may_be_made_again_with_other_numbers():
    code = SGD + SWAPPED.format(rate="peak / 2**epoch")
    assert rates(code) == pytest.approx([1, 0.5, 0.025, 0.0125])


def test_a_closure_that_is_made_again_is_not_taken_for_the_first():
    code = SGD + SWAPPED.format(rate="peak").replace("rate(peak, epoch)", "rate(_, epoch)")
    with pytest.raises(lrviz.InputError, match="rate_at"):
        rates(code)
