"""A command under a guard."""

import signal

from tt_sceneseg.system.guard import SIGNAL_BASE, Guarded


def test_a_command_can_be_interrupted_although_we_were_started_in_the_background(tmp_path):
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        command = Guarded(["sh", "-c", "kill -INT $$"], tmp_path / "log")
    finally:
        signal.signal(signal.SIGINT, handler)
    assert command.wait(30) == SIGNAL_BASE + signal.SIGINT
    command.stop()
