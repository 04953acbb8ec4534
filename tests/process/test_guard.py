"""A command under a guard."""

import signal
import sys

from tt_sceneseg.system.guard import LOG_BYTES, SIGNAL_BASE, Guarded


def test_a_command_can_be_interrupted_although_we_were_started_in_the_background(tmp_path):
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        command = Guarded(["sh", "-c", "kill -INT $$"], tmp_path / "log")
    finally:
        signal.signal(signal.SIGINT, handler)
    assert command.wait(30) == SIGNAL_BASE + signal.SIGINT
    command.stop()


# Writes numbered lines until its log has been cut, and then one more.
SPAM = """
import os
for line in range(20_000):
    os.write(1, b"%d %b\\n" % (line, b"x" * 4000))
    size = os.fstat(1).st_size
    if line and size < size_before:
        break
    size_before = size
print(line + 1)
"""


def test_a_log_keeps_its_ends_while_it_is_written(tmp_path):
    process = Guarded([sys.executable, "-c", SPAM], tmp_path / "log")
    assert process.wait(60) == 0
    process.stop()

    text = (tmp_path / "log").read_text()
    start, *_, end = text.split("is cut out.]\n")
    whole_lines = end.splitlines()[1:]
    numbers = [int(line.split()[0]) for line in whole_lines]
    assert len(text) <= LOG_BYTES
    assert start.startswith("0 ")
    assert len(numbers) > 200
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
