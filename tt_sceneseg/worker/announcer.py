"""Where the worker is, and so whose fault it is if it gets no further."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tt_sceneseg.worker.messages import Activity, Blame


class Announcer:
    """The run hears of each change first, so it knows even if the worker never speaks again."""

    def __init__(self, tell: Callable[[Activity], None] = lambda stage: None) -> None:
        self.stage, self._tell = Activity("starting", Blame.SETUP), tell

    def enter(self, stage: Activity) -> None:
        if stage != self.stage:
            self.stage = stage
            self._tell(stage)

    @contextmanager
    def blaming(self, blame: Blame, text: str | None = None) -> Iterator[None]:
        """An exception leaves the stage as it is, since that is where it happened."""
        before = self.stage
        self.enter(Activity(text or before.text, blame, before.variant))
        yield
        self.enter(before)
