"""A sweep names a best setting only if it can tell."""

import pytest
from support.stored_runs import store

from tt_sceneseg.results.analysis import sweeps
from tt_sceneseg.results.render import run_wording
from tt_sceneseg.results.store import tables


def measured(time, spread=0.001):
    return {"time": time, "time_samples": [time * (1 + spread * step) for step in range(-7, 8)]}


def estimated(kernel_ns, clocks=1000):
    return {"estimated_ns": 1900 + kernel_ns, "programs": 1, "time": clocks}


def ranked(folder, backend, settings):
    """Store a run of one sweep, and give its column `best_setting` and what is said of it."""
    rows = [setting | {"variant": f"kernel[n={number}]"} for number, setting in enumerate(settings)]
    review = store(folder, rows, backend=backend)
    marked = sweeps.with_best_settings(tables.rows_of(folder, "cases", review.run_id))
    return [row["best_setting"] for row in marked], run_wording.remarks(review.run)


@pytest.mark.parametrize(
    ("backend", "settings", "wanted"),
    [
        ("card", [measured(110), measured(100)], [False, True]),
        ("card", [measured(110, spread=0.02), measured(100, spread=0.02), measured(300)], [None, None, False]),
        ("card", [measured(101, spread=0), measured(100, spread=0)], [None, None]),
        ("card", [measured(200), measured(100) | {"status": "failed"}], [True, False]),
        ("sim", [estimated(9000, clocks=1000), estimated(4000, clocks=5000)], [False, True]),
        ("sim", [estimated(1000), estimated(880)], [False, True]),  # the launch does not dilute the lead
        ("sim", [estimated(1000, clocks=1000), estimated(950, clocks=9000), estimated(2000)], [None, None, False]),
        ("sim", [estimated(1000), estimated(2000), {"time": 9000}], [None, False, None]),  # its work was not counted
        ("sim", [estimated(1000), {"status": "not_run"}], [None, None]),
        ("sim", [estimated(1000)], [None]),
        ("cpu", [measured(900), measured(100)], [None, None]),
    ],
)
def test_the_best_is_marked_and_named_only_if_it_leads_clearly(backend, settings, wanted, tmp_path):
    best_settings, remarks = ranked(tmp_path, backend, settings)
    assert best_settings == wanted
    named = [line for line in remarks if line.startswith("Best of")]
    assert len(named) == wanted.count(True)
    assert all(f"kernel[n={wanted.index(True)}]" in line for line in named)


def test_a_tie_is_named_whatever_an_older_release_stored(tmp_path):
    _, remarks = ranked(tmp_path, "sim", [estimated(1000), estimated(950), estimated(2000) | {"best_setting": True}])
    assert remarks == [
        "No best of mine small: the estimate for a p150 cannot tell apart kernel[n=0] (2.9 µs), kernel[n=1] (2.85 µs)"
    ]
