"""The races of a record, in words."""

from typing import NamedTuple

from tt_sceneseg.program.instrument.events import Core, Kind, LaunchRecord, NocRequest, OnPages
from tt_sceneseg.program.instrument.sites import Site
from tt_sceneseg.program.races.breaches import Breach, Rule, causes
from tt_sceneseg.program.races.processors import Moment
from tt_sceneseg.program.races.replay import Replay

# What a kernel does wrong. {does} and {at} are of the event that breaks the rule, and {of} is of the one before.
SENTENCES = {
    Rule.BREAKS_LINK: "sends a request elsewhere{at} inside the link that it opened{of}: that hangs a card's NoC",
    Rule.LEAVES_LINK_OPEN: "ends inside the link that it opened{of}: that hangs a card's NoC",
    Rule.DOES_NOT_WAIT: "uses {buffer}{at} without having waited for the pages",
    Rule.DOES_NOT_RESERVE: "fills {buffer}{at} without having reserved the pages",
    Rule.DOES_NOT_TAKE_REGISTERS: "uses the destination registers{at} without waiting for them: {call} is missing",
    Rule.BEFORE_READ_LANDED: "{does}{at} before the read{of} has landed: no read barrier lies between",
    Rule.BEFORE_WRITE_LEFT: "{does}{at} before the write{of} has left: no flush or write barrier lies between",
    Rule.BEFORE_WRITE_LANDED: "{does}{at} before the write{of} has landed: no write barrier lies between",
    Rule.UNORDERED: "{does}{at} while {other} {did}{of}, on the same bytes{within}: no wait puts them in order",
    Rule.LOSES_SIGNAL: "sets a semaphore{at} while {other} signals it{of}, so that can be lost: a wait is missing",
    Rule.MISSES_VALUE: "waits{at} for an exact value that {other} can add to{of} before it is seen: that hangs",
    Rule.CHANGES_SOURCE: "lets the source of the write{of} change before it has left: a flush is missing after it",
}
OVERTAKES = "signals a semaphore{at} that can overtake the write{of}: no write barrier lies between"
ENDS_UNREAD = "ends before the read{of} has landed: no read barrier follows it"
ENDS_UNACKNOWLEDGED = "ends before the transfer{of} is acknowledged: no write or atomic barrier follows it"
DEEDS_ON_PAGES = {Kind.PUSH: "pushes", Kind.POP: "pops", Kind.UNPACK: "unpacks from", Kind.PACK: "packs into"}


class Race(NamedTuple):
    """One mistake of a launch."""

    message: str
    sites: tuple[Site, ...]  # the lines that the message names
    identity: str  # the same for this mistake on any core and in any launch


class Judgement(NamedTuple):
    """What a record shows."""

    races: list[Race]
    gap: str | None = None  # why some of the rules could not be applied


def judgement_of(record: LaunchRecord) -> Judgement:
    """Find a record's races, the most telling first."""
    replay = Replay(record)
    breaches = replay.breaches
    gap = _gap(replay)
    if gap:
        breaches = [breach for breach in breaches if breach.holds_whatever_else_synchronises]
    return Judgement([_race(breach, record) for breach in causes(breaches)], gap)


def _gap(replay: Replay) -> str | None:
    """Say how the kernels synchronise that the record does not show, if they do."""
    is_unordered = any(breach.rule is Rule.UNORDERED for breach in replay.breaches)
    may_poll = _cores_that_may_poll(replay)
    for log in replay.chip.record.logs:
        for event in log.events:
            if event.kind is Kind.UNSEEN or (event.kind is Kind.LOOK and log.core in may_poll):
                return f"the {log.role} kernel synchronises{_at(event.site)} in a way that cannot be followed"
            if is_unordered and event.kind is Kind.WAIT and log.role == "compute" and not event.site:
                return "the compute kernel waits inside a macro, so its unpacker and its packer cannot be matched"
    # A race can make the order of the replay differ from the real one. Then the race is the thing to tell.
    if replay.stuck and not replay.breaches:
        first = min(replay.stuck, key=lambda moment: isinstance(moment.event, OnPages))  # a semaphore's, if any
        return (
            f"nothing that was recorded ends the wait of the {first.processor.log.role} kernel{_at(first.event.site)}"
        )
    return None


def _cores_that_may_poll(replay: Replay) -> set[Core]:
    """Where a wait seems to be missing, return the cores that get a signal for which no recorded call waits."""
    if all(breach.holds_whatever_else_synchronises for breach in replay.breaches):
        return set()
    chip = replay.chip
    signalled = {word for sender in chip.processors for word in chip.words_signalled_by(sender)}
    places = {coordinates for coordinates, _address in signalled - chip.semaphores.keys()}
    return {core for core in chip.record.cores if chip.coordinates(core) in places}


def _race(breach: Breach, record: LaunchRecord) -> Race:
    moments = [moment for moment in (breach.moment, breach.earlier) if moment]
    buffer = _buffer_name(breach.buffer, record)
    words = {
        "buffer": buffer,
        "call": "tile_regs_wait" if breach.culprit.processor.log.processor == "packer" else "tile_regs_acquire",
        "within": f" of {buffer}" if buffer else "",
        "at": _at(breach.moment.event.site) if breach.moment else "",
        "does": _deed(breach.moment, record) if breach.moment else "",
        "of": _at(breach.earlier.event.site) if breach.earlier else "",
        "did": _deed(breach.earlier, record) if breach.earlier else "",
    }
    sentence = _sentence(breach)
    message = sentence.format(other=_kernel(breach.earlier or breach.culprit, record), **words)
    sites = tuple(dict.fromkeys(moment.event.site for moment in moments if moment.event.site))
    lines = sorted(f"{moment.processor.log.role}{_at(moment.event.site)}" for moment in moments)
    identity = repr((breach.rule.name, lines, sorted(site.code for site in sites)))
    return Race(f"{_kernel(breach.culprit, record)} {message}", sites, identity)


def _sentence(breach: Breach) -> str:
    if breach.rule is Rule.ENDS_TOO_EARLY:
        return ENDS_UNREAD if breach.culprit.event.is_read else ENDS_UNACKNOWLEDGED
    event = breach.culprit.event
    if breach.rule is Rule.BEFORE_WRITE_LANDED and isinstance(event, NocRequest) and event.may_signal:
        return OVERTAKES
    return SENTENCES[breach.rule]


def _deed(moment: Moment, record: LaunchRecord) -> str:
    event = moment.event
    if isinstance(event, OnPages):
        return f"{DEEDS_ON_PAGES.get(event.kind, 'waits for')} {_buffer_name(event.buffer, record)}"
    if not isinstance(event, NocRequest):
        return "sets a semaphore"
    if event.is_read:
        return "starts a read"
    return "signals a semaphore" if event.may_signal else "sends data"


def _kernel(moment: Moment, record: LaunchRecord) -> str:
    log = moment.processor.log
    return f"the {log.role} kernel on core {log.core}" if len(record.cores) > 1 else f"the {log.role} kernel"


def _buffer_name(index: int | None, record: LaunchRecord) -> str:
    return "" if index is None else record.buffer_name(index)


def _at(site: Site | None) -> str:
    return f" at {site}" if site else ""
