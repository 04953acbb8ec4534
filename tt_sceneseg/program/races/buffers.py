"""The counts of a circular buffer. A wait learns from the push that ends it, and a reserve from the pop."""

from collections import deque
from typing import NamedTuple

from tt_sceneseg.program.instrument.events import BufferForm
from tt_sceneseg.program.races.processors import Knowledge, Moment, Processor


class _Step(NamedTuple):
    """A push or a pop."""

    pages: int  # the count after it
    moment: Moment
    knowledge: Knowledge


class PageCount:
    """The pages that have been pushed to a buffer, or those that have been popped from it."""

    def __init__(self) -> None:
        self.so_far = 0
        self.in_all = 0  # by the end of the launch
        self.raised_by: set[Processor] = set()
        self._steps: deque[_Step] = deque()
        self._forgotten = 0  # the steps up to this count

    def expect(self, processor: Processor, pages: int) -> None:
        """Note, before the replay, a step that is to come."""
        self.in_all += pages
        self.raised_by.add(processor)

    def raise_by(self, processor: Processor, pages: int) -> None:
        self.so_far += pages
        self._steps.append(_Step(self.so_far, processor.now, processor.knowledge()))

    def forget_up_to(self, pages: int) -> None:
        """Nobody will wait for so few pages again."""
        while self._steps and self._steps[0].pages <= pages:
            self._forgotten = self._steps.popleft().pages

    def wait_for(self, processor: Processor, pages: int) -> bool:
        """Return whether the count has reached so many pages. If it has, the processor learns of that."""
        if self.so_far < pages:
            return False
        if step := self._step_to(pages):
            processor.learn(step.knowledge)
        return True

    def is_known_to(self, processor: Processor, pages: int) -> bool:
        """Whether the processor can be sure that the count has reached so many pages, or else its last value."""
        pages = min(pages, self.in_all)
        if self.so_far < pages:
            return self.raised_by == {processor}
        step = self._step_to(pages)
        return not step or processor.knows(step.moment)

    def _step_to(self, pages: int) -> _Step | None:
        """Return the step by which the count reached so many pages, unless that has been forgotten."""
        if pages <= self._forgotten:
            return None
        return next((step for step in self._steps if step.pages >= pages), None)


class CircularBuffer:
    """One buffer of one core."""

    def __init__(self, form: BufferForm) -> None:
        self.form = form
        self.pushed = PageCount()
        self.popped = PageCount()
        self.users: set[Processor] = set()  # that make any call on it

    @property
    def hands_pages_over(self) -> bool:
        """Whether a push or a pop gives the pages to another processor.

        That is not so for one processor's scratch space, nor for a tensor's shard, whose calls may be mere signals.
        """
        return len(self.users) > 1 and not self.form.is_tensor

    def wait(self, processor: Processor, pages: int) -> bool:
        """Return whether so many pages lie at the front."""
        return self.pushed.wait_for(processor, self.popped.so_far + pages)

    def reserve(self, processor: Processor, pages: int) -> bool:
        """Return whether so many pages are free at the back."""
        return self.popped.wait_for(processor, self._pops_needed(pages))

    def has_waited(self, processor: Processor, pages: int) -> bool:
        return self.pushed.is_known_to(processor, self.popped.so_far + pages)

    def has_reserved(self, processor: Processor, pages: int) -> bool:
        return self.popped.is_known_to(processor, self._pops_needed(pages))

    def push(self, processor: Processor, pages: int) -> None:
        self.pushed.raise_by(processor, pages)
        self.popped.forget_up_to(self._pops_needed(0))

    def pop(self, processor: Processor, pages: int) -> None:
        self.popped.raise_by(processor, pages)
        self.pushed.forget_up_to(self.popped.so_far)

    def _pops_needed(self, pages: int) -> int:
        return self.pushed.so_far + pages - self.form.pages
