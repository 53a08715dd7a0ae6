"""What a forecast, a calibration and a suggestion cost."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import lrviz
from lrviz.analysis.forecast import forecast_of
from lrviz.analysis.forecast.suggestion import suggest
from lrviz.model.law import PUBLISHED
from tests.support.designs import workspace

LAW = PUBLISHED["100M"]
PHASES = (
    [{"shape": "cosine", "to": "10%"}],
    [{"shape": "constant"}],
    [{"shape": "constant"}, {"shape": "constant", "length": "40%", "to": "30%"}],
)


def design(steps, phases=PHASES[0], warmup=2000):
    return workspace(run={"steps": steps}, peak_lr=3e-4, warmup={"length": warmup}, phases=phases)


def timed(action, *args):
    started = time.perf_counter()
    result = action(*args)
    return time.perf_counter() - started, result


def noisy_log(path, plan):
    result = forecast_of(lrviz.trace(plan, backend="keras").lr, LAW)
    steps = np.arange(1, result.steps[-1] + 1)
    noise = 0.03 * np.random.default_rng(0).standard_normal(len(steps))
    table = np.column_stack([steps, np.interp(steps, result.steps, result.loss) + noise])
    np.savetxt(path, table, ["%d", "%.4f"], ",", header="step,loss", comments="")
    return path


def rows():
    lrviz.trace(design(10), backend="keras"), lrviz.trace(design(10))  # loads the workers
    traces, forecasts = [], []
    for number in range(5):  # each differs, so that none is in the cache
        plan = design(1_000_000, warmup=2100 + number)
        seconds, curve = timed(lrviz.trace, plan, None, "keras")
        traces.append(seconds)
        forecasts.append(timed(forecast_of, curve.lr, LAW)[0])
    trace, forecast = map(statistics.median, (traces, forecasts))
    suggesting = timed(suggest, plan, "a", curve.lr, LAW, False)[0]
    with tempfile.TemporaryDirectory() as folder:
        plans = [design(72_000, phases) for phases in PHASES]
        runs = [(p, noisy_log(Path(folder, f"{n}.csv"), p)) for n, p in enumerate(plans)]
        calibrating = timed(lrviz.calibrate, runs)[0]
    return [
        (
            "Forecast of 1M steps",
            f"{1000 * forecast:.0f} ms",
            f"its Keras trace: {1000 * trace:.0f} ms",
            f"{forecast / trace:.2f} ×",
            "under 1 ×",
        ),
        ("Calibrating on three logs of 72,000 rows", f"{calibrating:.1f} s", "", "", "under 10 s"),
        ("Suggesting for 1M steps, any floor", f"{suggesting:.1f} s", "", "", "under 5 s"),
    ]
