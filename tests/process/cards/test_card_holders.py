"""Who has a card open, and whether it may then be used or reset."""

import subprocess
import sys
from contextlib import contextmanager

import pytest
from support.cards import FIRST, HANG, REQUEST, SECOND, WITHOUT_TTNN, choose_card_0

from tt_sceneseg.hardware import card
from tt_sceneseg.hardware.target import RESET_VARIABLE, Card, choose_target

pytestmark = WITHOUT_TTNN


@contextmanager
def running(host, name, *arguments, opens=None):
    """Yields the id of a process that looks like the script `name`, and that has the card `opens` open."""
    opening = "" if opens is None else f"node = open({str(host.dev / str(opens))!r})"
    (host.root / name).write_text(f"{opening}\nprint(flush=True)\ninput()")
    command = [sys.executable, name, *arguments]
    with subprocess.Popen(command, cwd=host.root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield process.pid
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("command", "seconds", "is_free"),
    [
        (["tt-smi"], 60, True),
        (["tt-smi", "-r", "1"], 1, True),
        (["tt-smi", "-r"], 60, False),
        (["train.py"], 60, False),
    ],
)
def test_a_monitor_or_a_neighbours_reset_does_not_end_the_night(host, supervise, command, seconds, is_free):
    name, *arguments = command
    closing = f"open({str(host.list_of_pids(0))!r}, 'w')"
    (host.root / name).write_text(f"import time\ntime.sleep({seconds})\n{closing}")
    heard = []
    with subprocess.Popen([sys.executable, name, *arguments], cwd=host.root) as holder:
        host.open_in(0, holder.pid)
        with supervise(choose_target("card"), say=heard.append) as supervised:
            supervised.recover(HANG)
        holder.kill()

    assert f"pid {holder.pid} (" in heard[0]
    assert name in heard[0]
    if is_free:
        assert len(host.resets()) == 1
        assert supervised.lost is None
    else:
        assert not host.resets()
        assert f"busy: it is open in pid {holder.pid}" in supervised.lost


@pytest.mark.parametrize("command", [["trainer: rank 0", "", ""], [], ["tt-smi", "-r0"], ["tt-smi", "--glx_reset"]])
def test_a_renamed_process_an_unreadable_one_or_any_reset_is_no_monitor(command, monkeypatch):
    monkeypatch.delenv(card.MONITORS_VARIABLE, raising=False)
    assert not card.Holder(4242, command).is_monitor


def make_list_unreadable(host):
    """Puts a folder in the list's place, which even root cannot read."""
    host.list_of_pids(0).unlink()
    host.list_of_pids(0).mkdir()


@pytest.mark.parametrize("reset_command", ["", "tt-smi -r {address}"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda host: host.open_in(0, 0), "outside this container"),
        (lambda host: host.driver("2.0.0"), "tt-kmd 2.0.0 does not list them"),
        (lambda host: host.driver("2.4.1"), "tt-kmd 2.4.1 does not list them"),
        (lambda host: host.list_of_pids(0).unlink(), "0/pids cannot be read"),
        (make_list_unreadable, "0/pids cannot be read"),
        (lambda host: host.open_in(0, "pid=7"), "0/pids cannot be read"),
        (lambda host: host.unplug(0), f"the driver has no card at {SECOND}"),
    ],
)
def test_a_card_whose_users_cannot_be_known_is_used_and_never_reset(
    host, supervise, monkeypatch, spoil, cause, reset_command
):
    monkeypatch.setenv(RESET_VARIABLE, reset_command)
    target = choose_target("card")
    spoil(host)
    with supervise(target, timeout=0.1) as supervised:
        assert supervised.attempt(REQUEST).passed
        supervised.recover(HANG)
    assert cause in supervised.lost
    assert not host.resets()


@pytest.mark.parametrize(("version", "has_list"), [("2.0.0", False), ("2.4.1", False), ("2.5.0-rc1", True)])
def test_a_driver_without_the_list_is_accepted_with_a_warning(host, version, has_list):
    host.driver(version)
    target, warned = choose_card_0()
    assert ("the card is never reset" in warned) != has_list
    assert (target.holders() == []) == has_list


def test_without_the_list_a_user_that_we_can_see_still_keeps_us_off_the_card(host, supervise):
    host.driver("2.4.1")
    target, _ = choose_card_0()
    with running(host, "train.py", opens=0) as pid, supervise(target, timeout=0.1) as supervised:
        assert not supervised.attempt(REQUEST).passed
        assert not [holder for holder in Card(1, FIRST).holders() if holder.pid]
    assert f"open in pid {pid}" in supervised.lost


@pytest.mark.parametrize(
    ("version", "opens", "times_listed", "is_reset"),
    [("2.6.0", 0, 1, True), ("2.6.0", 0, 2, False), ("2.5.0", 1, 1, False), ("2.7.0", None, 1, True)],
)
def test_another_containers_process_does_not_pass_for_the_monitor_with_its_id(
    host, supervise, version, opens, times_listed, is_reset
):
    host.driver(version)
    with running(host, "tt-smi", opens=opens) as pid:
        host.open_in(0, *[pid] * times_listed)
        with supervise(choose_target("card"), timeout=30 if is_reset else 0.1) as supervised:
            assert supervised.attempt(REQUEST).passed
            supervised.recover(HANG)
    assert bool(host.resets()) == is_reset
    assert is_reset or f"another container's pid {pid}" in supervised.lost
