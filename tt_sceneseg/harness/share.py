"""One card's part of a split night. The run and the card talk through files in a folder, whatever their hosts."""

import math
import time
from pathlib import Path

from pydantic import BaseModel

from tt_sceneseg.harness.options import Options
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

FILE, PULSE, REVOKED = "share.json", "pulse", "revoked"
PULSE_S = 1


class Revoked(BaseException):
    """The run has ended, or has given this share to another card. No handler of a worker's faults may catch it."""


class Share(BaseModel, frozen=True):
    """What a card is to run. It is kept in the share's folder, where the card's host reads it."""

    run_id: str
    folder: Path  # has its own `cases/` and `attempts/`, from which the run takes the rows
    board: str  # N, or HOST:N
    options: Options
    variants: dict[str, list[str]]  # by job
    fingerprint: dict[str, str]  # what must be the same on the card's host

    @property
    def device(self) -> int:
        return int(self.board.rpartition(":")[2])

    def save(self) -> None:
        with files.replacing(self.folder / FILE) as draft:
            draft.write_text(self.model_dump_json(indent=1), encoding="utf-8")

    @staticmethod
    def load(folder: Path) -> "Share":
        try:
            return Share.model_validate_json((folder / FILE).read_bytes())
        except OSError as error:
            raise InputError(f"{folder}: {error.strerror}; all hosts need the results folder at one path") from None

    def revoke(self) -> None:
        """Tell the card to stop."""
        (self.folder / REVOKED).touch()

    def last_pulse(self) -> str | None:
        """The card's last sign of life. Only a change in it means anything: the hosts' clocks need not agree."""
        path = self.folder / PULSE
        return path.read_text() if path.exists() else None


class Pulse:
    """Tells the run that the card's host is alive."""

    def __init__(self, share: Share) -> None:
        self._folder = share.folder
        self._last_beat = -math.inf

    def beat(self) -> None:
        """Call it often. It raises Revoked once the run has taken the share back."""
        if time.monotonic() - self._last_beat < PULSE_S:
            return
        self._last_beat = time.monotonic()
        if (self._folder / REVOKED).exists():
            raise Revoked
        (self._folder / PULSE).write_text(str(self._last_beat))
