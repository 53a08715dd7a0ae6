"""Names where there is little room, and as the names of files."""

import random

import pytest

from lrviz.model.names import file_stem, short_names

STEM = "llama-3-8b-instruct-finetune-on-support-tickets"


@pytest.mark.parametrize(
    ("pattern", "parts"),
    [
        (STEM + "-{}", ["lr3e-4", "lr1.5e-4", "lr3e-5"]),
        (STEM + "-{}-warmup500-cosine-decay-to-zero", ["seed1", "seed2"]),
        ("{}-" + STEM, ["old", "new"]),
        (STEM + "{}", ["", " 2", " 3", ", batch 64"]),
        ("学習率の実験" * 5 + "{}" + "余弦減衰" * 9, ["甲", "乙"]),
    ],
)
def test_a_long_name_keeps_what_tells_it_apart(pattern, parts):
    labels = short_names(pattern.format(part) for part in parts)
    for part, label in zip(parts, labels.values(), strict=True):
        assert part.strip(", ") in label
        assert len(label) <= 32
        assert "(" not in label


def test_names_that_differ_in_two_places_keep_both():
    names = [f"{STEM}-lr{lr}-warmup-then-cosine-seed{n}-final" for lr in (1, 2) for n in (7, 8)]
    assert short_names(names)[names[2]] == "llama-3-8b…lr2…seed7-final"


def test_a_short_name_is_only_put_on_one_line():
    assert list(short_names(["-a;=<b>", "two\nlines", "two lines"]).values()) == [
        "-a;=<b>",
        "two lines",
        "two lines (2)",
    ]


@pytest.mark.parametrize("seed", range(20))
def test_labels_fit_and_are_never_alike(seed):
    rng = random.Random(seed)
    stem = rng.choices("ab1 -_.é\n;", k=rng.randint(20, 190))
    names = set()
    for _ in range(16):
        stem[rng.randrange(len(stem))] = rng.choice("ab1 -_")
        names.add("".join(stem))
    labels = short_names(sorted(names), 20).values()
    assert len(set(labels)) == len(names)
    assert max(map(len, labels)) <= 20


@pytest.mark.parametrize(
    ("name", "stem"),
    [
        ("a;=b\nc", "a_b_c"),
        ("../<b>x</b>", "b_x_b"),
        ("余弦 décroissance", "余弦_décroissance"),
        ("सीखने की दर", "सीखने_की_दर"),
        ("🙂", ""),
    ],
)
def test_file_stems(name, stem):
    assert file_stem(name) == stem


def test_long_names_give_different_files_that_a_disk_can_hold():
    names = ["𠀀" * 100 + middle + "𠀀" * 99 for middle in "ab"]
    stems = {file_stem(name, names) for name in names}
    assert len(stems) == 2
    assert all(len(f"lr_{stem}_transformers.yaml".encode()) <= 255 for stem in stems)
