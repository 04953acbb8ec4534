"""The rules that can be applied only when a replay has come to its end."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tt_sceneseg.program.races.breaches import Breach, Rule
from tt_sceneseg.program.races.chip import Chip
from tt_sceneseg.program.races.processors import Processor
from tt_sceneseg.program.races.transfers import Sender, Transfer


def breaches_at_the_end(
    chip: Chip, senders: Mapping[Processor, Sender], data_writes: Sequence[Transfer], changed: Sequence[Transfer]
) -> Iterator[Breach]:
    """`data_writes` are all writes but those to semaphores, and `changed` are those whose source has changed."""
    for write in _meant_for_their_receivers(chip, data_writes):
        yield from _announced_too_early(chip, write)
    for write in changed:
        source = write.local
        is_the_firmwares = source.start < chip.record.start_of_buffers
        if not (is_the_firmwares or _may_have_been_answered(chip, write, data_writes)):
            buffer = chip.buffer_at(chip.coordinates(write.moment.processor.core), source.start)
            yield Breach(Rule.CHANGES_SOURCE, None, write.moment, buffer)
    for processor, sender in senders.items():
        for linked in sender.open_links.values():
            yield Breach(Rule.LEAVES_LINK_OPEN, None, linked.moment)
        for transfer in sender.unfinished(processor):
            yield Breach(Rule.ENDS_TOO_EARLY, None, transfer.moment)


def _meant_for_their_receivers(chip: Chip, data_writes: Sequence[Transfer]) -> Iterator[Transfer]:
    """Yield the writes that the receiving core is taken to use, if only through a pointer.

    Those are the writes into its circular buffers. A write into a tensor may be a mere output, so it counts only if
    its sender signals every core that it writes to.
    """
    to_cores = [write for write in data_writes if not write.request.in_dram]
    written: dict[Processor, set[int]] = defaultdict(set)
    for write in to_cores:
        written[write.moment.processor].update(write.remote)
    signals_all = {sender: cores <= chip.signalled_by(sender) for sender, cores in written.items()}
    for write in to_cores:
        if write.request.remote_address < chip.record.end_of_buffers or signals_all[write.moment.processor]:
            yield write


def _announced_too_early(chip: Chip, write: Transfer) -> Iterator[Breach]:
    """A core that has heard of a write must know that it has landed."""
    sender = write.moment.processor
    for there, access in write.remote.items():
        receivers = [processor for processor in chip.processors_at[there] if processor.core != sender.core]
        if any(receiver.knows_any(access.over_by) for receiver in receivers):
            continue
        for receiver in receivers:
            if receiver.knows(write.moment):
                yield Breach(Rule.BEFORE_WRITE_LANDED, receiver.last_heard_of(sender), write.moment)


def _may_have_been_answered(chip: Chip, write: Transfer, data_writes: Sequence[Transfer]) -> bool:
    """Whether another core writes over this write's source. The other rules judge that."""
    source = write.local
    core = write.moment.processor.core
    here = chip.coordinates(core)
    targets = (other.remote.get(here) for other in data_writes if other.moment.processor.core != core)
    return any(target and target.start < source.end and source.start < target.end for target in targets)
