"""Made-up histories, for the benchmarks and the tests."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2026-01-01 02:00", tz="UTC")


def history(times: np.ndarray) -> pd.DataFrame:
    """Rows for times of shape (nights, series). Series 2i is the kernel of case i, and 2i + 1 its stock."""
    night, series = np.indices(times.shape).reshape(2, -1)
    return pd.DataFrame(
        {
            "run_id": np.array([f"night{n:05d}" for n in range(len(times))])[night],
            "started_at": START + pd.to_timedelta(night, "D"),
            "backend": "card",
            "host": "lab",
            "probe": "se",
            "case": np.array([f"c{index // 2}" for index in range(times.shape[1])])[series],
            "variant": np.where(series % 2, "stock", "kernel"),
            "status": "passed",
            "time": times.ravel(),
            "time_unit": "ns",
        }
    )


def noisy(rng: np.random.Generator, nights: int, series: int = 16, slow_share: float = 0.03) -> np.ndarray:
    """1% noise, and some nights 10 to 30% slower everywhere."""
    slow = np.where(rng.random(nights) < slow_share, rng.uniform(1.1, 1.3, nights), 1)
    return rng.uniform(1e4, 1e5, series) * (1 + 0.01 * rng.standard_normal((nights, series))) * slow[:, None]
