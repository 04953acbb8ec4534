"""A launch is one call of `ttnn.generic_op`. This module lets us step into each, whoever wrote it."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from tt_sceneseg.hardware.formats import Tensor


@dataclass(frozen=True)
class Launch:
    """The arguments of one call of `ttnn.generic_op`."""

    tensors: Sequence[Tensor]
    descriptor: Any  # ttnn's ProgramDescriptor, or its MeshProgramDescriptor

    @property
    def device(self) -> Any:
        return self.tensors[0].device()

    def run(self) -> Tensor:
        """Make the call, and return its last tensor as ttnn does."""
        import ttnn

        return ttnn.generic_op(list(self.tensors), self.descriptor)


Handler = Callable[[Launch], object]
_handlers: list[Handler] = []  # the last one is asked first
_one_thread_at_a_time = threading.RLock()


@contextmanager
def intercepting(handler: Handler) -> Iterator[None]:
    """Inside this block, each launch goes to the handler in place of the device.

    What the handler launches itself goes to the handler of an enclosing block, or else to the device.
    """
    intercept_from_now_on(handler)
    try:
        yield
    finally:
        _handlers.remove(handler)


@contextmanager
def not_intercepting() -> Iterator[None]:
    """Inside this block, the last handler is passed over, as it is for what it launches itself."""
    with _one_thread_at_a_time:
        handler = _handlers.pop()
        try:
            yield
        finally:
            _handlers.append(handler)


def intercept_from_now_on(handler: Handler) -> None:
    """Give each launch of this process to the handler."""
    wrap_generic_op()
    _handlers.append(handler)


@functools.cache
def wrap_generic_op() -> None:
    """Replace `ttnn.generic_op`, once. A module that imports the function by its name must be loaded after this."""
    import ttnn

    generic_op = ttnn.generic_op

    @functools.wraps(generic_op)
    def intercepted(*arguments: Any, **options: Any) -> Tensor:
        with _one_thread_at_a_time:
            if not _handlers:
                return generic_op(*arguments, **options)
            queue = options.pop("queue_id", options.pop("cq_id", None))
            tensors = options.pop("io_tensors") if "io_tensors" in options else arguments[0]
            *_, descriptor = (*arguments, *options.values())  # its keyword depends on its class
            handler = _handlers[-1]
            with not_intercepting(), nullcontext() if queue is None else ttnn.command_queue(queue):
                handler(Launch(list(tensors), descriptor))
            return tensors[-1]

    ttnn.generic_op = intercepted
