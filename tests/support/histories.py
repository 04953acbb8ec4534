"""Made-up histories, for the benchmarks and the tests."""

import numpy as np
import pandas as pd

from tt_sceneseg.results.store import tables

START = pd.Timestamp("2026-01-01 02:00", tz="UTC")


def run_of(night: int) -> str:
    return f"night{night:05d}"


def night_of(run_id: str) -> int:
    return int(run_id.removeprefix("night"))


def history(times: np.ndarray) -> pd.DataFrame:
    """Make rows for times of shape (nights, series). Series 2i is the kernel of case i, and 2i + 1 its stock."""
    night_count, series_count = times.shape
    nights, series = np.indices(times.shape).reshape(2, -1)
    run_ids = np.array([run_of(night) for night in range(night_count)])
    cases = np.array([f"c{index // 2}" for index in range(series_count)])
    return pd.DataFrame(
        {
            "run_id": run_ids[nights],
            "started_at": START + pd.to_timedelta(nights, "D"),
            "backend": "card",
            "host": "lab",
            "probe": "se",
            "case": cases[series],
            "variant": np.where(series % 2, "stock", "kernel"),
            "status": "passed",
            "time": times.ravel(),
            "time_unit": "ns",
        }
    )


def noisy(rng: np.random.Generator, nights: int, series: int = 16, slow_fraction: float = 0.03) -> np.ndarray:
    """Make times with 1% noise. On `slow_fraction` of the nights, everything is 10 to 30% slower."""
    is_slow = rng.random(nights) < slow_fraction
    slowness = np.where(is_slow, rng.uniform(1.1, 1.3, nights), 1)
    levels = rng.uniform(1e4, 1e5, series)
    return levels * (1 + 0.01 * rng.standard_normal((nights, series))) * slowness[:, None]


def on_a_busy_machine(rng: np.random.Generator, times: np.ndarray, noise: float = 0.5) -> np.ndarray:
    """Scale each case by a factor of its own on each night. Its kernel and its stock both get that factor."""
    night_count, series_count = times.shape
    factors = rng.lognormal(0, noise, (night_count, series_count // 2))
    return times * np.repeat(factors, 2, axis=1)


def save(root, frame: pd.DataFrame) -> None:
    """Write these rows into a results folder."""
    tables.create(root)
    for run_id, rows in frame.groupby("run_id"):
        with_nones = rows.astype(object).where(rows.notna(), None)
        tables.save(root, "cases", run_id, with_nones.to_dict("records"))
