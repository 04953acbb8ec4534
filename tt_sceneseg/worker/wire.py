"""Messages between a run and its worker, over a socket pair that only those two hold.

A message is its length and then its pickle.
"""

import pickle
import socket
import time
from typing import Any

LENGTH_BYTES = 8
CHUNK_BYTES = 1 << 20


def send(channel: socket.socket, message: Any, deadline: float | None = None) -> None:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    _limit(channel, deadline)
    channel.sendall(len(data).to_bytes(LENGTH_BYTES, "big") + data)


def receive(channel: socket.socket, deadline: float | None = None) -> Any:
    """Wait for the next message.

    Raises TimeoutError at the deadline, even in the middle of a message, and EOFError if the other end is gone.
    """
    length = int.from_bytes(_read(channel, LENGTH_BYTES, deadline), "big")
    return pickle.loads(_read(channel, length, deadline))


def _read(channel: socket.socket, size: int, deadline: float | None) -> bytearray:
    data = bytearray()
    while len(data) < size:
        _limit(channel, deadline)
        chunk = channel.recv(min(size - len(data), CHUNK_BYTES))
        if not chunk:
            raise EOFError
        data += chunk
    return data


def _limit(channel: socket.socket, deadline: float | None) -> None:
    """Have the next call on the socket end at the deadline."""
    if deadline is None:
        channel.settimeout(None)
        return
    seconds_left = deadline - time.monotonic()
    if seconds_left <= 0:
        raise TimeoutError
    channel.settimeout(seconds_left)
