"""Records of launches that are written by hand, one event a line, for the rules on races."""

from tt_sceneseg.program.instrument.events import (
    DRAM_BANK,
    Awaited,
    Barrier,
    BufferForm,
    Core,
    CoreSetUp,
    Flag,
    Kind,
    LaunchRecord,
    Log,
    NocRequest,
    Note,
    OnPages,
    OnSemaphore,
    coordinates_of,
)
from tt_sceneseg.program.instrument.sites import Site

PAGE = 64
PAGES = 2  # of each buffer
START = 0x10000  # of the buffers
TENSOR = 0x80000  # an address in L1 that is no buffer's
DRAM = DRAM_BANK | 3


def core(x):
    return coordinates_of(x + 1, 2)


def page(buffer, index):
    return START + (buffer * PAGES + index % PAGES) * PAGE


class Kernel:
    """Collects one processor's events. Each takes the name of its line as `at`."""

    def __init__(self, x=0, processor="reader"):
        self.log = Log(Core(x, 0), processor, [])
        self._steps = {}

    def without(self, at):
        """Drop each event of this line."""
        self.log.events[:] = [event for event in self.log.events if event.site.file != at]

    def _add(self, event_class, kind, at, *fields):
        self.log.events.append(event_class(kind, Site(at, 1, at), *fields))

    def _on_pages(self, kind, buffer, at):
        step = Kind.PUSH if kind in (Kind.RESERVE, Kind.PACK, Kind.PUSH) else Kind.POP
        start = page(buffer, self._steps.get((buffer, step), 0))
        self._add(OnPages, kind, at or f"{self.log.processor} {kind.name.lower()}", buffer, start, start + PAGE, 1)
        if kind is step:
            self._steps[buffer, step] = self._steps.get((buffer, step), 0) + 1
        return start

    def reserve(self, buffer, at=None):
        return self._on_pages(Kind.RESERVE, buffer, at)

    def push(self, buffer, at=None):
        self._on_pages(Kind.PUSH, buffer, at)

    def wait(self, buffer, at=None):
        return self._on_pages(Kind.WAIT, buffer, at)

    def pop(self, buffer, at=None):
        self._on_pages(Kind.POP, buffer, at)

    def unpack(self, buffer):
        self._on_pages(Kind.UNPACK, buffer, None)

    def pack(self, buffer):
        self._on_pages(Kind.PACK, buffer, None)

    def note(self, kind, at, write=0):
        self._add(Note, kind, at, write)

    def read(self, remote, address, to, at="read", transaction=0):
        self._add(NocRequest, Kind.REQUEST, at, 0, transaction, Flag.ACKNOWLEDGED, to, to + PAGE, remote, address, 0)

    def write(self, source, remote, address, at="write", flags=0, size=PAGE, value=None):
        value = (self.log.core, len(self.log.events)) if value is None else value  # as a checksum, unlike any other
        flags |= Flag.WRITE | Flag.ACKNOWLEDGED
        self._add(NocRequest, Kind.REQUEST, at, 0, 0, flags, source, source + size, remote, address, value)

    def increment(self, remote, semaphore, at="increment"):
        self._add(NocRequest, Kind.REQUEST, at, 0, 0, Flag.ATOMIC | Flag.ACKNOWLEDGED, 0, 0, remote, semaphore, 1)

    def barrier(self, awaited, at=None, transaction=0):
        self._add(Barrier, Kind.BARRIER, at or awaited.name.lower(), 0, transaction, Awaited(awaited))

    def semaphore(self, kind, address, value, at):
        self._add(OnSemaphore, kind, at, address, value)


def record_of(*kernels):
    buffers = dict.fromkeys(range(4), BufferForm(PAGES))
    cores = {kernel.log.core: CoreSetUp(core(kernel.log.core.x), buffers) for kernel in kernels}
    return LaunchRecord([kernel.log for kernel in kernels], cores, START, page(4, 0))
