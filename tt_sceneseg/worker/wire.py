"""Messages between a run and its worker, over a socket pair that only those two hold."""

import pickle
import socket
import time
from typing import Any


def send(channel: socket.socket, message: Any, deadline: float | None = None) -> None:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    _limit(channel, deadline)
    channel.sendall(len(data).to_bytes(8, "big") + data)


def receive(channel: socket.socket, deadline: float | None = None) -> Any:
    """Raises TimeoutError at the deadline, even in the middle of a message, and EOFError if the other end is gone."""
    return pickle.loads(_read(channel, int.from_bytes(_read(channel, 8, deadline), "big"), deadline))


def _read(channel: socket.socket, size: int, deadline: float | None) -> bytearray:
    data = bytearray()
    while len(data) < size:
        _limit(channel, deadline)
        if not (chunk := channel.recv(min(size - len(data), 1 << 20))):
            raise EOFError
        data += chunk
    return data


def _limit(channel: socket.socket, deadline: float | None) -> None:
    if deadline is not None and deadline <= time.monotonic():
        raise TimeoutError
    channel.settimeout(None if deadline is None else deadline - time.monotonic())
