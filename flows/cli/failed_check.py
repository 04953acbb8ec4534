"""A note of the last `check` that did not pass. A check joins no history, so this is how `bug-report` finds it."""

import shlex
import sys
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from pydantic import BaseModel, ValidationError

from tt_sceneseg.system import files
from tt_sceneseg.system.text import inert

FILE = "failed-check.json"  # in our state folder


class FailedCheck(BaseModel):
    """What was asked, how it ended, and where its files are."""

    ended_at: datetime
    command: str
    ending: str  # the verdict or the error
    results: Path
    run_id: str | None  # None if it ended before it had rows

    @staticmethod
    def remember(ending: str, results: Path, run_id: str | None = None) -> None:
        """Note how this process's check ended. A state folder that cannot be written must not hide that ending."""
        note = FailedCheck(
            ended_at=datetime.now(timezone.utc),
            command=inert(shlex.join(["tt-sceneseg", *sys.argv[1:]])),
            ending=inert(ending),
            results=results,
            run_id=run_id,
        )
        with suppress(OSError, ValueError), files.replacing(files.home() / FILE) as draft:
            draft.write_text(note.model_dump_json(indent=1), encoding="utf-8")

    @staticmethod
    def last() -> "FailedCheck | None":
        try:
            return FailedCheck.model_validate_json((files.home() / FILE).read_bytes())
        except (OSError, ValidationError):
            return None
