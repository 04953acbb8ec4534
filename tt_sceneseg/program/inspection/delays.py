"""Finds the races that no event shows, where a kernel touches data through a pointer.

The launch is run again with its reads late and with one kernel slowed at a time. Its output must not change.
"""

from collections.abc import Callable

from tt_sceneseg.program.instrument.events import LaunchRecord
from tt_sceneseg.program.instrument.settings import COLOURS, Delays
from tt_sceneseg.program.instrument.sites import Site
from tt_sceneseg.program.races.judgement import Race

ROLES = ("reader", "compute", "writer")
ROLES_THAT_READ = ("reader", "writer")

ChangesOutput = Callable[[Delays], bool]  # makes one run


def first_race(record: LaunchRecord, changes_output: ChangesOutput, slows: bool = True) -> Race | None:
    """Try each set of delays, and describe the first that changes the output. Without `slows`, reads are only late."""
    for delays in _to_try(record) if slows else [Delays(late=ROLES_THAT_READ)]:
        if changes_output(delays):
            return _cause(record, delays, changes_output)
    return None


def _to_try(record: LaunchRecord) -> list[Delays]:
    """A delay can hide a race as well as show one, so each kernel is slowed in a run of its own."""
    roles = [role for role in ROLES if any(log.role == role for log in record.logs)]
    to_try = [Delays(slow=(role,), late=ROLES_THAT_READ) for role in roles]
    cores_signal = any(not (request.is_read or request.in_dram) for _log, request in record.requests())
    if cores_signal and len(record.cores) > 1:
        to_try += [Delays(slow=ROLES, slow_cores=(colour,), late=ROLES_THAT_READ) for colour in COLOURS]
    return to_try


def _cause(record: LaunchRecord, delays: Delays, changes_output: ChangesOutput) -> Race:
    """Find, by more runs with fewer delays, what brings the race out."""
    needs_late_reads = not changes_output(delays._replace(late=()))
    for role in ROLES_THAT_READ if needs_late_reads else ():
        only_this_kernel = delays._replace(late=(role,))
        if changes_output(only_this_kernel):
            guilty = (
                site for site in _reads(record, role) if changes_output(only_this_kernel._replace(late_site=site))
            )
            site = next(guilty, None)
            place = f" at {site}" if site else ""
            return _race(f"the {role} kernel's data is used before its read{place} has landed", site)
    if delays.slow == ROLES:
        return _race("a core does not wait for another: the output changes when every other core is slow")
    if delays.slow:
        role = delays.slow[0]
        return _race(
            f"another kernel uses a buffer without waiting for the {role} kernel: the output changes when that is slow"
        )
    return _race("the output depends on the processors' speed")


def _reads(record: LaunchRecord, role: str) -> list[Site]:
    """List the lines on which this kernel starts a read."""
    sites = (request.site for log, request in record.requests() if log.role == role and request.is_read)
    return list(dict.fromkeys(filter(None, sites)))


def _race(message: str, site: Site | None = None) -> Race:
    return Race(message, (site,) if site else (), identity=message)
