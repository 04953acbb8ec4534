"""Tells the run what the worker is about to do, and so whose fault it is if it gets no further."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tt_sceneseg.worker.messages import Activity, Blame, Progress


class Announcer:
    """The run hears of each activity before it starts, so it knows even if the worker never speaks again."""

    def __init__(self, tell: Callable[[Activity | Progress], None] = lambda message: None) -> None:
        self.activity = Activity("starting", Blame.SETUP)
        self.checkpoint: Callable[[], None] = lambda: None  # may raise, to end a request between two activities
        self._tell = tell

    def enter(self, activity: Activity) -> None:
        self.checkpoint()
        if activity != self.activity:
            self.activity = activity
            self._tell(activity)

    def report(self, progress: str) -> None:
        """Tell the user how far some long work has come."""
        self._tell(Progress(progress))

    @contextmanager
    def blaming(self, blame: Blame, text: str | None = None) -> Iterator[None]:
        """Put the blame for this block on another, and then go back to the activity before.

        An exception leaves the activity as it is, since that is where it happened.
        """
        before = self.activity
        self.enter(Activity(text or before.text, blame, before.variant))
        yield
        self.enter(before)
