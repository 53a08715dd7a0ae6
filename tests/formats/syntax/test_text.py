import pytest

from lrviz.formats.syntax.structured import parse
from lrviz.formats.syntax.text import decode

CONFIG = "learning_rate: 2e-4\nmax_steps: 1000\nlr_scheduler_type: cosine\nwarmup_steps: 10\n"
PROGRESS = 99 * (
    "\n 12%|█▏        | 4/32 [00:01<00:11,  2.1it/s]\n"
    "{'loss': 2.1, 'grad_norm': 0.5, 'learning_rate': 1e-4, 'epoch': 0.1}"
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["bare", "marked"])
def test_unicode_comes_back_whole(mark, encoding):
    for name in ("plain", "Gaë Mîmé-Müdü", "学习率", "run ✅", "a\xa0b", PROGRESS):
        text = f"{CONFIG}name: {name}\n"
        assert decode(f"{mark}{text}".encode(encoding)) == text


@pytest.mark.parametrize(
    ("comment", "encoding"),
    [
        ("coût réduit", "cp1252"),
        ("Größe für das Aufwärmen", "cp1252"),
        ("rychlost učení", "cp1250"),
        ("скорость обучения", "cp1251"),
        ("学习率调度器的设置", "gbk"),
        ("學習率設定", "cp950"),
        ("学習率、スケジューラ", "cp932"),
        ("학습률 설정", "cp949"),
    ],
)
def test_a_comment_saved_by_windows_leaves_the_settings_alone(comment, encoding):
    assert parse(decode(f"# {comment}\n{CONFIG}".encode(encoding))) == parse(CONFIG)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_progress_bar_that_is_half_backspaces_comes_back_whole(encoding):
    line = "7/50 [===>..........................] - ETA: 2s - loss: 0.5123 - lr: 0.0010"
    text = 50 * (line + "\b" * len(line) + "\n")
    assert decode(text.encode(encoding)) == text


def test_a_log_that_ends_inside_a_character_keeps_its_records():
    assert decode(f"{PROGRESS}█".encode()[:-1]).count("'learning_rate': 1e-4") == 99


def test_a_byte_that_is_not_in_cp1252_leaves_spaces_and_dashes_alone():
    text = decode(b"SGD(p,\xa0lr=0.1) \x96steps \x97warmup  # \x81\x8d\x8f\x90\x9d")
    assert text.startswith("SGD(p,\xa0lr=0.1) \u2013steps \u2014warmup")
    assert parse(decode(b"a: 1  # " + bytes(range(128, 256)))) == {"a": 1}
