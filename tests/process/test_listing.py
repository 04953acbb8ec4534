"""A worker that freezes or is killed while it lists a probe's cases."""

import pytest
from support.probe_files import probe_file

from tt_sceneseg.harness.agenda import prepare
from tt_sceneseg.harness.options import Options
from tt_sceneseg.probes.supplier import SCENESEG


def troubled_probe(path, signal_name, at_calls):
    """Its worker sends itself the signal in these calls of `cases`, which are counted from 1 over all workers."""
    body = f"""
    import signal

    def cases(context):
        calls = Path(__file__).with_suffix(".calls")
        with calls.open("a") as tally:
            tally.write("x")
        if calls.stat().st_size in {at_calls}:
            signal.raise_signal(signal.{signal_name})
        return [Double()]
    """
    return probe_file(path, body)


def test_a_killed_listing_is_tried_again(tmp_path):
    probe = troubled_probe(tmp_path / "p.py", "SIGKILL", at_calls=[1])
    with pytest.warns(UserWarning, match="listing probe p took another try: the worker died of SIGKILL"):
        (job,) = prepare(Options(backend="cpu", probe=[str(probe)]), SCENESEG).jobs
    assert list(job.promises) == ["stock", "kernel"]


def test_a_frozen_listing_ends_at_the_timeout_and_is_a_hang_and_no_bad_input(night, tmp_path):
    status, rows, attempts = night(troubled_probe(tmp_path / "p.py", "SIGSTOP", at_calls=[1, 2]), timeout=2)
    assert (status, list(rows["status"])) == (3, ["hung"])
    assert list(attempts["outcome"]) == ["hang", "hang"]
    assert attempts["reason"].str.match(r"no answer after \d s").all()


def test_a_probe_that_cannot_be_listed_costs_only_its_own_row(night, tmp_path):
    """The other probe's second worker lists its cases again, and is killed there once."""
    never = troubled_probe(tmp_path / "never.py", "SIGKILL", at_calls=[1, 2])
    once = troubled_probe(tmp_path / "once.py", "SIGKILL", at_calls=[2])
    status, rows, _ = night(never, once)
    assert status == 3
    assert rows[["status", "attempts"]].apply(tuple, axis=1).to_dict() == {
        ("a", "stock"): ("passed", 2),
        ("a", "kernel"): ("passed", 1),
        ("(all)", "(all)"): ("crashed", 2),
    }
