"""Where the worker is, and so whose fault it is if it gets no further."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tt_sceneseg.execution.messages import Blame, Stage


class Progress:
    """The run hears of each change first, so it knows even if the worker never speaks again."""

    def __init__(self, tell: Callable[[Stage], None] = lambda stage: None) -> None:
        self.stage, self._tell = Stage("starting", Blame.SETUP), tell

    def enter(self, stage: Stage) -> None:
        if stage != self.stage:
            self.stage = stage
            self._tell(stage)

    @contextmanager
    def blaming(self, blame: Blame, text: str | None = None) -> Iterator[None]:
        """An exception leaves the stage as it is, since that is where it happened."""
        before = self.stage
        self.enter(Stage(text or before.text, blame, before.variant))
        yield
        self.enter(before)
