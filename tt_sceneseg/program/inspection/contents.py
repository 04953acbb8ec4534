"""What a launch's tensors hold, so that it can be run again from the same start."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.program.instrument.events import Kind, LaunchRecord, OnPages
from tt_sceneseg.program.launches import Launch


class Region(NamedTuple):
    """The addresses of something that is allocated on the device. They are the same in each of its banks."""

    in_dram: bool
    start: int
    end: int

    def holds(self, in_dram: bool, address: int) -> bool:
        return in_dram == self.in_dram and self.start <= address < self.end

    def is_of(self, tensor: Tensor) -> bool:
        return self.holds(tensor.memory_config().buffer_type.name == "DRAM", tensor.buffer_address())


class Contents:
    """A copy of some tensors on the host."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        import ttnn

        distinct = {id(tensor): tensor for tensor in tensors}
        self._copies = [(tensor, ttnn.from_device(tensor)) for tensor in distinct.values()]

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for tensor, _copy in self._copies]

    def keep_only(self, tensors: Sequence[Tensor]) -> None:
        self._copies = [(tensor, copy) for tensor, copy in self._copies if any(tensor is kept for kept in tensors)]

    def restore(self) -> None:
        import ttnn

        for tensor, copy in self._copies:
            ttnn.copy_host_to_device_tensor(copy, tensor)

    def bits(self) -> list[bytes]:
        """Return the values of each tensor. The padding of its tiles is left out, since that may hold anything."""
        import torch
        import ttnn

        values = (ttnn.to_torch(copy).contiguous().reshape(-1) for _tensor, copy in self._copies)
        return [tensor.view(torch.uint8).numpy().tobytes() for tensor in values]


class Reach:
    """Which of the device's allocations a launch reads and writes, by its record."""

    def __init__(self, launch: Launch, record: LaunchRecord) -> None:
        self._tensors = launch.tensors
        read, written = _addresses_in(record)
        regions = _regions(launch.device)
        self._read = {region for region in regions if any(region.holds(*place) for place in read)}
        self._written = {region for region in regions if any(region.holds(*place) for place in written)}
        self._in_l1 = {region for region in regions if not region.in_dram}

    def may_change(self, tensor: Tensor) -> bool:
        """A kernel can also store to its own L1 through a pointer, which the record does not show."""
        return any(region.is_of(tensor) for region in self._written | self._in_l1)

    @property
    def can_be_undone(self) -> bool:
        """Whether all that it updates in place is among its tensors. What it only overwrites, it will again."""
        return all(any(map(region.is_of, self._tensors)) for region in self._read & self._written)


def _regions(device: Any) -> list[Region]:
    import ttnn

    buffers = ttnn._ttnn.reports.get_buffers([device])
    return [
        Region(buffer.buffer_type.name == "DRAM", buffer.address, buffer.address + buffer.max_size_per_bank)
        for buffer in buffers
    ]


def _addresses_in(record: LaunchRecord) -> tuple[set[tuple[bool, int]], set[tuple[bool, int]]]:
    """Return where the launch reads and where it writes, each as whether that is in DRAM, and the address."""
    read = set()
    written = set()
    for _log, request in record.requests():
        local, remote = (False, request.start), (request.in_dram, request.remote_address)
        read.add(local if request.is_write else remote)
        written.add(local if request.is_read else remote)
    for log in record.logs:
        for event in log.events:
            if isinstance(event, OnPages) and event.kind in (Kind.UNPACK, Kind.PACK):
                (written if event.kind is Kind.PACK else read).add((False, event.start))
    return read, written
