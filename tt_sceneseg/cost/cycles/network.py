"""When a request leaves and lands. Requests queue at each core's ports and at each DRAM bank, and nowhere else."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from tt_sceneseg.cost.cycles import costs
from tt_sceneseg.cost.cycles.timeline import Activity
from tt_sceneseg.program.instrument.events import Flag, NocRequest, x_and_y


class Journey(NamedTuple):
    """The times of one request."""

    started: float  # its command buffer is free again
    left: float  # its source has been read
    landed: float
    acknowledged: float
    round_trip: float  # what it would have taken with no bytes and no queue
    queue: Activity  # where it has spent the rest


class Network:
    """Requests must be sent in the order of time."""

    def __init__(self, dram_share: float = 1) -> None:
        """`dram_share` is the part of DRAM's bandwidth that these cores get."""
        self._dram_share = dram_share
        self._free_at: dict[Hashable, float] = defaultdict(float)  # each port and bank

    def send(self, request: NocRequest, time: float, here: int, reached: Sequence[int]) -> Journey:
        """Send a request from the core at the coordinates `here` to those of `reached`."""
        on_port = max(request.bytes / costs.PORT_BYTES_PER_CYCLE, costs.LEAST_REQUEST)
        own_way, their_way = ("in", "out") if request.is_read else ("out", "in")
        through_own_port = self._pass((here, request.noc, own_way), time, on_port)

        # The bytes stream through both ends at once, so the slower end sets the time.
        if request.in_dram:
            on_bank = max(request.bytes, costs.LEAST_BANK_BYTES) / costs.BANK_BYTES_PER_CYCLE
            through_other_end = self._pass_bank(request.remote_core, time, on_bank)
        else:
            ports = ((there, request.noc, their_way) for there in reached)
            through_other_end = max((self._pass(port, time, on_port) for port in ports), default=time)
        is_bank_slower = request.in_dram and through_other_end > through_own_port
        streamed = max(through_own_port, through_other_end) - min(on_port, costs.LEAST_REQUEST)

        round_trip = _round_trip(request, here)
        acknowledged = streamed + round_trip
        return Journey(
            started=time if request.is_read else through_own_port - on_port,
            left=streamed + costs.LEAVING,
            landed=acknowledged if request.is_read else acknowledged - _round_trip_of_answer(request, here) / 2,
            acknowledged=acknowledged,
            round_trip=round_trip,
            queue=Activity.DRAM if is_bank_slower else Activity.NOC,
        )

    def _pass(self, place: Hashable, time: float, cycles: float) -> float:
        """Queue at a port or a bank, and return when the last byte is through."""
        self._free_at[place] = max(self._free_at[place], time) + cycles
        return self._free_at[place]

    def _pass_bank(self, bank: int, time: float, cycles: float) -> float:
        """The cores that are not simulated take their turns after each request."""
        their_cycles = cycles / self._dram_share - cycles
        return self._pass(bank, time, cycles + their_cycles) - their_cycles


def _round_trip(request: NocRequest, here: int) -> float:
    set_up = costs.MULTICAST_SET_UP if request.flags & Flag.MULTICAST else 0
    return set_up + _round_trip_of_answer(request, here)


def _round_trip_of_answer(request: NocRequest, here: int) -> float:
    """Each NoC runs one way round a torus, so a round trip is one ring or two, however near the other core is."""
    if request.in_dram:
        return costs.DRAM_ROUND_TRIP
    places = {x_and_y(coordinates) for coordinates in (here, *request.corners)}
    if len(places) == 1:
        return costs.OWN_L1_ROUND_TRIP
    is_in_line = any(len(set(axis)) == 1 for axis in zip(*places, strict=True))
    return costs.L1_ROUND_TRIP_IN_LINE if is_in_line else costs.L1_ROUND_TRIP
