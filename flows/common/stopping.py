"""Makes sure that Ctrl-C and SIGTERM stop a flow, even if a library swallows the exception that they raise."""

import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

STOPS = {signal.SIGTERM, signal.SIGINT}
MOST_SIGNALS = 256  # that are read at once


@contextmanager
def stop_signals() -> Iterator[Callable[[], None]]:
    """Yield a function that raises again any stop that has come since its last call.

    Python writes each signal's number to a socket of ours, whatever becomes of the handler's exception.
    """
    reader, writer = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)

    def stop_if_asked() -> None:
        with suppress(BlockingIOError):  # no signal has come
            for number in STOPS.intersection(reader.recv(MOST_SIGNALS)):
                signal.raise_signal(number)

    with reader, writer, ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # no other thread gets signals
            earlier = signal.set_wakeup_fd(writer.fileno())
            stack.callback(signal.set_wakeup_fd, earlier)
        yield stop_if_asked
