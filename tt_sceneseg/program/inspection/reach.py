"""Which of the device's allocations a launch touches. Only those of its own tensors can be put back."""

from typing import Any, NamedTuple

from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.program.instrument.events import Kind, LaunchRecord, OnPages
from tt_sceneseg.program.instrument.kernels import program_of, runtime_arguments_of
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


def unlisted_regions(launch: Launch) -> list[Region]:
    """List the allocations that the launch's arguments or buffers point into, and that are none of its tensors."""
    unlisted = [region for region in _regions(launch.device) if not any(map(region.is_of, launch.tensors))]
    program = program_of(launch)
    words = {buffer.buffer_address() for buffer in program.cbs if buffer.has_buffer()}
    for kernel in program.kernels:
        words.update(kernel.compile_time_args, *runtime_arguments_of(kernel))
        words.update(value for _name, value in kernel.named_compile_time_args)
    return [region for region in unlisted if any(region.start <= word < region.end for word in words)]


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
