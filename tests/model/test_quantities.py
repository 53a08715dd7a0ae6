import pytest

from lrviz.model.quantities import Length, Rate, format_number
from lrviz.model.run import Run

RUN = {"steps": 1000, "dataset_size": 1000, "batch_size": 8, "devices": 2, "sequence_length": 100}


@pytest.mark.parametrize(
    ("length", "steps"),
    [
        (500, 500),
        ("1,500", 1500),
        ("2k", 2000),
        ("1e3 steps", 1000),
        (2.5, 3),
        ("5%", 50),
        ("0.05 %", 1),
        ("1.15%", 12),  # 11.5, which floats make 11.499...
        ("2 epochs", 126),
        ("0.5 Epoch", 32),
        ("4k samples", 250),
        ("8000 tokens", 5),
        ("1.6M tokens", 1000),
        ("2B tokens", 1_250_000),
    ],
)
def test_lengths(length, steps):
    parsed = Length.parse(length)
    assert Run.from_data(RUN).to_steps(parsed) == steps
    assert Length.parse(parsed.to_data()) == parsed


@pytest.mark.parametrize(
    ("run", "total"),
    [
        ({"epochs": 3, "dataset_size": 100, "batch_size": 8}, 39),
        ({"epochs": 3, "dataset_size": 100, "batch_size": 8, "drop_last": True}, 36),
        ({"epochs": 3, "dataset_size": 100, "batch_size": 4, "devices": 2, "accumulation": 4}, 12),
        ({"epochs": 2.5, "steps_per_epoch": 5, "dataset_size": 100, "batch_size": 1}, 13),
        ({"tokens": "1M", "batch_size": 4, "accumulation": 2, "sequence_length": 1000}, 125),
        ({"steps": "20M"}, 20_000_000),
    ],
)
def test_totals(run, total):
    assert Run.from_data(run).total == total


def test_a_schedules_run_lies_over_the_workspaces():
    base = Run.from_data({"epochs": 3, "steps_per_epoch": 10, "batch_size": 4})
    own = Run.from_data({"steps": 7, "devices": 2, "steps_per_epoch": None})
    assert own.over(base).to_data() == {"steps": 7, "batch_size": 4, "devices": 2}
    assert own.over(base).overrides_from(base) == own.to_data()


def test_percent_rates_are_the_decimals_that_people_mean():
    assert Rate.parse("10%").absolute(3e-4) == 3e-5
    assert Rate.parse("1e-5").absolute(3e-4) == 1e-5


@pytest.mark.parametrize(
    ("number", "text"),
    [(3e-4, "3e-4"), (0.00176, "1.76e-3"), (0.05, "0.05"), (3.0, "3"), (0.0, "0"), (1200, "1200")],
)
def test_numbers_are_shown_as_people_write_them(number, text):
    assert format_number(number) == text
