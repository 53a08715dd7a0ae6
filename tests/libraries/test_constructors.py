"""Each constructor is declared once, in its library, and its record fits its signature."""

import ast
import re
from pathlib import Path

import pytest

import lrviz
from lrviz.model import signatures
from lrviz.model.catalog import CONSTRUCTORS, canonical
from lrviz.model.signatures import signature_of
from tests.support.designs import native

PACKAGE = Path(lrviz.__file__).parent
MAY_NAME_THEM = ("libraries", "formats/configs", "formats/script")
# Each shows its user a scheduler's name, and compares none.
EXAMPLES = {"ui/dialogs/open_files.py", "ui/tabs/values.py"}


def words_in(path):
    """Those of its identifiers and string literals, docstrings aside."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    nodes = (node for node in ast.walk(tree) if id(node) not in docstrings)
    texts = (value for node in nodes for _, value in ast.iter_fields(node) if type(value) is str)
    return {word for text in texts for word in re.findall(r"\w+", text)}


def test_only_libraries_and_readers_name_a_constructor():
    names = {name for each in CONSTRUCTORS.values() for name in (each.short_name, each.attribute)}
    names = {*names, *(name.upper() for name in names)} - {"Warmup", "WARMUP"}  # a plain word too
    files = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}
    outside = (name for name in files if not name.startswith(MAY_NAME_THEM))
    found = {name: names & words_in(files[name]) for name in outside}
    assert "CosineAnnealingLR" in words_in(files["libraries/torch/constructors.py"])
    assert {name: words for name, words in found.items() if words and name not in EXAMPLES} == {}


def test_a_record_names_only_arguments_that_its_constructor_takes():
    for name, each in CONSTRUCTORS.items():
        nested = [each.nesting.key, each.nesting.starts_key] if each.nesting else []
        keys = {*each.from_run, *each.choices, *each.help, *each.factors, *nested}
        keys |= {each.function_key, each.epochs_key}
        if each.backend != "transformers":  # whose functions share one list, as get_scheduler does
            keys |= {*each.counts, *each.fractions, *each.kinds}
        taken = signature_of(name).parameters
        taken = taken | signature_of(each.cycle_call).parameters if each.cycle_call else taken
        assert keys - {""} <= set(taken), name


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("optax.schedules.linear_schedule", "optax.linear_schedule"),
        ("tf.keras.callbacks.ReduceLROnPlateau", "keras.callbacks.ReduceLROnPlateau"),
        ("transformers.optimization.get_scheduler", "transformers.get_scheduler"),
        ("deepspeed.runtime.lr_schedules.WarmupLR", "deepspeed.WarmupLR"),
        ("os.system", "os.system"),
    ],
)
def test_other_spellings(spelling, name):
    assert canonical(spelling) == name


@pytest.mark.parametrize("target", ["deepspeed", "torch", "trainer"])
def test_a_call_that_was_read_without_its_library_is_not_used_with_defaults(monkeypatch, target):
    """As when the library is installed while lrviz runs, or is too old to have the class."""
    monkeypatch.setattr(signatures, "_definitions", lambda module: {})
    signature_of.cache_clear()
    try:
        each = native("deepspeed.WarmupLR", {"steps": 9, "steps_per_epoch": 3}, None, "epoch")
        with pytest.raises(lrviz.InputError, match=r"WarmupLR was not found .* Restart lrviz"):
            lrviz.trace(each)
        with pytest.raises(lrviz.InputError, match="WarmupLR was not found"):
            lrviz.export(each, target)
    finally:
        signature_of.cache_clear()
