"""Quotes, odd headers and very long files: each is read rightly or refused, never cut silently."""

import json
import random
import shlex

import pytest

import lrviz
from lrviz.formats.syntax.shell import commands_in
from tests.formats.configs.test_readers import PLAIN, REST, opened, said, summary

POINTS = {0: 0.001, 10: 0.002, 20: 0.003}


def table(header, row="{},{},3"):
    return "\n".join([header, *(row.format(*point) for point in POINTS.items())]) + "\n"


def points(text):
    curve = opened(text).timeline().log.curve
    return dict(zip(curve.steps.tolist(), curve.lr.tolist(), strict=True))


ODD_NAMES = [
    *("acc (k=5)", "eval: top 1", "{loss}", "a;b;c;d", "a|b|c|d", "a\tb\tc\td", "0.5", "損失"),
    *('"train\nloss"', '"a,\n\nb ""c""\n5"', '"a,b"', '5" disk', "it's", "#", "=SUM(A1)"),
]


@pytest.mark.parametrize("name", ODD_NAMES)
def test_another_columns_name_does_not_hide_the_header(name):
    assert points(table(f"step,lr,{name}")) == POINTS
    assert points("Run 7, again\n" + table(f"step,{name},lr", "{},3,{}")) == POINTS


@pytest.mark.parametrize(
    "text",
    [
        table("step,learning\xa0rate,loss"),
        table("global\u202fstep,learning\u200b_rate,loss"),
        table('"global\nstep","learning\nrate",loss'),
        table("step,lr (wd=0.1),loss"),
        table("step;lr;loss,a,b", "{};{};3,5").replace(".", ","),
        table("step,lr", "{},tensor({}, device='cuda:0')"),
        table("step,loss,lr", "{},tensor(2.5, grad_fn=<Mean>),tensor([{}], dtype=torch.float64)"),
        table("step,lr", "{},Array({}, dtype=float32, weak_type=True)"),
        table("step lr", "{} tf.Tensor({}, shape=(), dtype=float32)"),
        table("step,lr,note,a,b", '{},{},"two\nlines",5,6'),
        table("note,step,lr", '"two\n\nlines",{},{}'),
        table("step,lr,note", '{},{},5" disk'),
        table('step,lr,"note'),
        table('step,lr,"a\nb"').replace("10,", 'step,lr,"a\nb"\n10,'),
    ],
    ids=lambda text: ascii(text)[:50],
)
def test_tables_as_people_write_them(text):
    assert points(text) == POINTS


@pytest.mark.parametrize(
    "rows",
    [
        '10,0.002,"resumed\n20,0.003,ok\n',
        '10,0.002,"resumed\n20,0.003\n30,0.004,5"\n40,0.005,ok',
        '10,0.002,"resumed\n20,0.003,"again"\n',
        '10,,"resumed\n20,0.003,ok',
        '"10,0.002,ok\n20,0.003,ok',
        '10,0.002,"resumed\n' + "20,0.003,ok\n" * 20_000,
    ],
    ids=lambda text: ascii(text)[:50],
)
def test_a_quote_that_hides_rows_is_refused_with_its_line(rows):
    with pytest.raises(lrviz.InputError, match="Line 3 opens a quote that is not closed"):
        opened(f"step,lr,note\n0,0.001,start\n{rows}")


def test_a_last_row_that_is_cut_inside_its_quotes_is_left_out():
    text = table('"step","lr"', '"{}","{}"') + '"30","0.00'
    assert points(text) == POINTS
    assert "Line 5, which has a quote that is never closed" in said(opened(text))


@pytest.mark.parametrize("cell", ["tensor([0.1, 0.2])", "tensor(0,1)", "tensor(0.1"])
def test_a_tensor_that_is_not_one_number_is_refused(cell):
    with pytest.raises(lrviz.InputError, match=r"Line 3 has .* which is not a number"):
        opened(f"step;lr\n0;1\n1;{cell}\n")


def test_two_columns_of_one_name_both_open():
    assert list(opened(table("step,lr,lr")).timelines) == ["lr", "lr 2"]


def test_words_are_unquoted_as_a_posix_shell_does():
    draw = random.Random(0)
    parts = [r"\"", r"\'", "\\ ", r"\\", r"\{", r"\;", "a", "1e-6", "{", ":", "#", "=", '""']
    parts += ['"a b"', "'a b'", '"it\'s"', "'\"'", r'"\"x\""', r"'\'", r'"\n\\"', '"a\nb;|&"']
    for _ in range(500):
        word = "x" + "".join(draw.choices(parts, k=draw.randint(1, 6)))
        [command] = commands_in(f"run --value {word} --next 1")
        assert command.flags == {"value": shlex.split(word)[0], "next": "1"}, word


@pytest.mark.parametrize(
    "options",
    [
        r"{\"min_lr\":1e-6}",
        r"\{\"min_lr\":\ 1e-6\}",
        "'{\n  \"min_lr\": 1e-6\n}'",
        '"{\\"min_lr\\": \\\n 1e-6}"',
        "$'{\"min_lr\": 1e-6}'",
        "'{\"min_lr\": '$LOW'}'",
    ],
)
def test_scheduler_options_in_every_quoting(options):
    flags = f"--lr_scheduler_type cosine_with_min_lr --lr_scheduler_kwargs {options}"
    native = opened(f"LOW=1e-6\nrun {REST} {flags} --learning_rate 1e-4").timeline().native
    assert (native.lr, native.call.args["scheduler_specific_kwargs"]) == (1e-4, {"min_lr": 1e-6})


@pytest.mark.parametrize(
    "text",
    [
        f"run.py --train_files a.json b.json c.json --learning_rate 2e-4 {REST}",
        f"run.py --data=$D/a.jsonl $D/b.json --learning_rate 2e-4 {REST}",
        f"run.py --mixes a.yaml b.yaml --betas 0.9 0.95 --learning_rate 2e-4 {REST}",
        f"run.py --learning_rate 2e-4 {REST} > out.json 2> err.yaml",
        f"run.py --learning_\\\nrate 2e-4\\\n{REST}",
        f"run.py \u2013learning_rate 2e-4 {REST}",
        f"Here's how, on a 5\" screen:\n\nrun.py --name bob's --learning_rate 2e-4 {REST}",
        f"A=2e-4; B=$A; A=1; N=100; N=$((N * 2))\nrun --learning_rate $B {REST} --max_steps $N",
        f"LR=2e-4\nLR=${{LR:-1}}\nrun --learning_rate $LR {REST}\nLR=3",
        "cp --force a b\n" * 1500 + f"run --learning_rate 2e-4 {REST}",
    ],
    ids=lambda text: ascii(text)[:50],
)
def test_commands_as_people_write_them(text):
    assert summary(opened(text)) == ("cosine", 2e-4, 10, 200)


def test_a_config_after_a_flag_is_still_a_config():
    for command in ("run.py --seed 1 sft.json", "run.py --name a sft.yaml", r"run.py c\sft.yaml"):
        with pytest.raises(lrviz.InputError, match="takes its other arguments from sft"):
            opened(f"{command} --num_train_epochs 1")
    assert "b.json is a further value of --data" in said(opened(f"run --data a b.json {REST}"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            f'cd x\nrun --dir "out \\\n --learning_rate 1 --name "a" {REST}',
            "Lines 2 to 3 have a quo",
        ),
        (f"run {REST} --name 'a --learning_rate 1", "Line 1 has a quote that is never closed"),
        (f"run {REST} --learning_rate 1e-4 2e-4", 'learning_rate is ["1e-4", "2e-4"]'),
    ],
)
def test_commands_that_would_not_run_are_refused(text, words):
    with pytest.raises(lrviz.InputError) as refusal:
        opened(text)
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"run {REST}\n" * 17, "The schedules after the first 16"),
        ("run --end_learning_rate 0 --total_steps 9000\n" * 17, "The schedules after the first 16"),
        (json.dumps({n: {"learning_rate": 1, "max_steps": 9} for n in range(17)}), "first 16"),
        ((json.dumps({"step": 1, "lr": [0.1] * 17}) + "\n") * 2, '"lr" after the first 16'),
        (PLAIN + "".join(f"lr_{n}: 1\n" for n in range(50)), "And 11 more."),
    ],
    ids=lambda text: ascii(text)[:30],
)
def test_what_a_limit_cuts_is_reported(text, words):
    assert words in said(opened(text))


def test_long_arithmetic_is_read_to_its_end():
    total = " + ".join(["2"] * 100)
    assert summary(opened(f"run --learning_rate 1 {REST} --max_steps $(({total}))"))[3] == 200


@pytest.mark.parametrize(
    "runner", ["srun --wait 60 bash -c", "/bin/sh -lc", "eval", "sbatch --wrap"]
)
def test_a_command_that_is_given_as_text_is_read_whole(runner):
    script = 'CMD="train.py --learning_rate 1e-4 --max_steps 100"\n'
    script += f'{runner} "cd work && torchrun $CMD --warmup_steps 7" 2>&1'
    [plan] = opened(script).timelines.values()
    assert plan.native.call.args["num_warmup_steps"] == 7


def test_a_last_row_counts_if_its_open_quote_hides_neither_step_nor_rate():
    assert points('step,lr,note\n0,1,a\n1,2,"b') == {0: 1, 1: 2}


def test_a_groups_column_keeps_its_name():
    workspace = opened("step,lr_no_decay,lr_a;'=b,lr_decay\n0,1,1,1\n1,2,2,1")
    assert list(workspace.timelines) == ["lr_no_decay", "lr_a;=b"]
