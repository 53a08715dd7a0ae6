"""Several files as one program, and settings wherever they live."""

import pytest

import lrviz
from lrviz.formats.context import Values
from lrviz.formats.loader import Source, open_together

LOOP = """
optimizer = torch.optim.SGD(model.parameters(), lr={lr})
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, {size})
for step in range(10):
    optimizer.step()
    scheduler.step()
"""
PACKAGE = {
    "train.py": "from utils import make\n"
    + LOOP.format(lr=0.3, size=4).replace("torch.optim.lr_scheduler.StepLR", "make"),
    "utils/__init__.py": "from .absent import *\nfrom .factory import *\n",
    "utils/factory.py": "import torch\ndef make(o, n, **more):\n"
    "    return torch.optim.lr_scheduler.StepLR(o, step_size=n, **more)\n",
}
PARSER = """
def parse():
    parser = argparse.ArgumentParser()
    parser.add_argument("-r", "--base-lr", type=float, default=1.0)
    parser.add_argument("--size", type=int, default=4)
    parser.add_argument("--config", default="configs/base.yaml")
    return parser.parse_args()
args = parse()
"""
YAML = "optim:\n  lr: 3e-1\n  size: ${period}\nperiod: 4\n"


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return [folder / name for name in files]


def uploaded(files):
    sources = [Source(name.rpartition("/")[2], text) for name, text in files.items()]
    return open_together(sources, Values())


def assert_is_the_step_schedule(workspace):
    (schedule,) = workspace.schedules
    assert (schedule.lr, schedule.args, workspace.timeline().total) == (0.3, {"step_size": 4}, 10)


def test_an_import_is_followed_to_a_package_beside_the_script(tmp_path):
    assert_is_the_step_schedule(lrviz.load(written(tmp_path, PACKAGE)[0]))


def test_uploaded_files_are_one_program_in_any_order():
    names = ["utils/factory.py", "train.py"]
    assert_is_the_step_schedule(uploaded({name: PACKAGE[name] for name in names}))


def test_an_upload_never_imports_from_the_disk_and_names_what_is_missing(tmp_path, monkeypatch):
    script = written(tmp_path, PACKAGE)[0]
    monkeypatch.chdir(tmp_path)
    with pytest.raises(lrviz.InputError, match=r"utils\.py, which was not found"):
        open_together([Source(str(script), PACKAGE["train.py"])], Values())


@pytest.mark.parametrize(
    ("settings", "lr", "size", "others"),
    [
        (PARSER, "args.base_lr", "args.size", {"run.sh": "R=0.3\npython train.py -r $R"}),
        (
            PARSER + "cfg = yaml.safe_load(open(args.config))",
            "cfg['optim']['lr']",
            "cfg['optim'].get('size', 9)",
            {"mine.yaml": YAML},
        ),
        (
            "with open('c.json') as f:\n    cfg = EasyDict(json.load(f))",
            "cfg.lr",
            "cfg.size",
            {"c.json": '{"lr": 0.3, "size": 4}'},
        ),
        (
            "from yacs.config import CfgNode as CN\n_C = CN()\n_C.optim = CN()\n_C.optim.lr = 1\n"
            "cfg = _C.clone()\ncfg.merge_from_file(path)\ncfg.freeze()",
            "cfg.optim.lr",
            "cfg.optim.size",
            {"c.yaml": YAML},
        ),
        (
            "lr, size = 1.0, 4\nexec(open('configurator.py').read())",
            "lr",
            "size",
            {"small.py": "lr = 0.3\nname = 'small'"},
        ),
        (
            "from absl import flags\nflags.DEFINE_float('lr', 0.3, '')\nFLAGS = flags.FLAGS\n"
            "SIZE = flags.DEFINE_integer('size', 9, '')",
            "FLAGS.lr",
            "SIZE.value",
            {"run.sh": "python train.py --size=4"},
        ),
        (
            "import tyro\n@dataclass\nclass Args:\n    lr: float = 1.0\n    size: int = 2\n"
            "    def __post_init__(self):\n        self.size *= 2\nargs = tyro.cli(Args)",
            "args.lr",
            "args.size",
            {"run.sh": "python train.py --lr 0.3"},
        ),
        (
            "from options import get_config\nconfig = get_config()",
            "config.lr",
            "config.size",
            {
                "options.py": "import ml_collections\ndef get_config():\n"
                "    c = ml_collections.ConfigDict()\n    c.lr, c.size = 0.3, 4\n    return c"
            },
        ),
    ],
)
def test_settings_wherever_they_live(settings, lr, size, others):
    script = settings + LOOP.format(lr=lr, size=size)
    assert_is_the_step_schedule(uploaded(others | {"train.py": script}))


def test_hydra_builds_from_the_config_beside_the_script(tmp_path):
    config = (
        "optimizer: {_target_: torch.optim.SGD, lr: 0.3}\n"
        "scheduler: {_target_: torch.optim.lr_scheduler.StepLR, _partial_: true, step_size: 4}\n"
    )
    script = """import hydra
@hydra.main(config_path="conf", config_name="train")
def main(cfg):
    optimizer = hydra.utils.instantiate(cfg.optimizer, model.parameters())
    scheduler = hydra.utils.instantiate(cfg.scheduler)(optimizer=optimizer)
    for step in range(10):
        optimizer.step()
        scheduler.step()
main()
"""
    paths = written(tmp_path, {"train.py": script, "conf/train.yaml": config})
    assert_is_the_step_schedule(lrviz.load(paths[0]))


def test_a_config_that_is_missing_is_named():
    script = (
        PARSER + "cfg = yaml.safe_load(open(args.config))" + LOOP.format(lr="cfg['lr']", size=4)
    )
    with pytest.raises(lrviz.InputError, match=r"configs/base\.yaml") as error:
        uploaded({"train.py": script})
    assert [each.name for each in error.value.questions] == ['cfg["lr"]']
