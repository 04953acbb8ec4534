"""`check --watch` as a process whose output is read line by line, and saving files as editors do."""

import os
import queue
import re
import signal
import subprocess
import threading
import time
import uuid

from support.processes import COMMAND, MARK, assert_gone

FIRST_VERDICT = r": accuracy (passed|FAILED)"
WAITING = "^Waiting for a save"


class Watching:
    """A running watch. Its temporary files are in `folder/tmp`."""

    def __init__(self, folder, *flags, seconds=240):
        self.lines = []  # that have been read
        self.temporary = folder / "tmp"
        self.temporary.mkdir(exist_ok=True)
        self._seconds = seconds
        self._mark = uuid.uuid4().hex
        self._unread = queue.Queue()
        self.process = subprocess.Popen(
            [*COMMAND, "check", "--watch", *map(str, flags)],
            env={**os.environ, MARK: self._mark, "TMPDIR": str(self.temporary)},
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's `&` has it ignored
        )
        threading.Thread(target=self._read, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                self._unread.put(line.rstrip("\n"))
        self._unread.put(None)

    def until(self, pattern):
        """Read on to a line that matches, and give all that was read."""
        start = len(self.lines)
        deadline = time.monotonic() + self._seconds
        while len(self.lines) == start or not re.search(pattern, self.lines[-1]):
            try:
                line = self._unread.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                line = None
            assert line is not None, "\n".join([f"no line matched {pattern!r}:", *self.lines])
            self.lines.append(line)
        return "\n".join(self.lines[start:])

    def round(self):
        """Read on to the end of a round that is not abandoned, and give what that round said."""
        return re.split(r"(?m)^Round \d+ is abandoned.*", self.until(WAITING))[-1]

    def is_silent_for(self, seconds):
        time.sleep(seconds)
        return self._unread.empty()

    def stop(self, number=signal.SIGINT):
        """End it, require that it leaves nothing behind, and give its exit status."""
        self.process.send_signal(number)
        status = self.process.wait(60)
        assert_gone(self._mark)
        assert list(self.temporary.iterdir()) == []
        return status


def save(path, text):
    """Write a new file, and rename it to this one."""
    draft = path.with_name(f".{path.name}.new")
    draft.write_text(text)
    draft.replace(path)


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    save(path, text.replace(old, new))
