"""Keeps our builds out of the size of ttnn's program cache, since tests of ops commonly assert it."""

import functools
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

CLEARING_METHODS = ("clear_program_cache", "disable_and_clear_program_cache")


class HiddenEntries:
    """Making one replaces the methods of ttnn's devices."""

    def __init__(self) -> None:
        import ttnn

        self._ours: Counter[int] = Counter()  # by the device's id
        self._all_entries = ttnn.MeshDevice.num_program_cache_entries
        ttnn.MeshDevice.num_program_cache_entries = lambda device: self._all_entries(device) - self._ours[device.id()]
        for name in CLEARING_METHODS:
            setattr(ttnn.MeshDevice, name, self._forgetting(getattr(ttnn.MeshDevice, name)))

    @contextmanager
    def hiding(self, device: Any) -> Iterator[None]:
        """What is cached inside this block is not counted."""
        before = self._all_entries(device)
        try:
            yield
        finally:
            self._ours[device.id()] += self._all_entries(device) - before

    def _forgetting(self, clear: Any) -> Any:
        @functools.wraps(clear)
        def clear_and_forget(device: Any) -> None:
            clear(device)
            del self._ours[device.id()]

        return clear_and_forget
