"""The check `races`: it runs each `Program` again, in a build whose transfers are as late as a card's may be.

docs/races.md has the method. The same runs count the programs' work.
"""

from collections import deque
from typing import NamedTuple

from tt_sceneseg.program.instrument.inspection import COLOURS, Delays, Inspection, inspecting
from tt_sceneseg.program.instrument.sites import Site
from tt_sceneseg.worker.exceptions import compiler_error, first_words, is_device_timeout
from tt_sceneseg.worker.trial import SKIP, Trial

KERNELS = ("reader", "compute", "writer")
KERNELS_THAT_READ = ("reader", "writer")


class DelayedRun(NamedTuple):
    """What one run of the variant with some delays showed."""

    inspection: Inspection
    changed_output: str | None  # how the output differs from that of the plain build, if it does


def races(trial: Trial) -> str | None:
    """Describe the first race in the variant's custom programs. Return None if there is none, and SKIP if unchecked."""
    custom_launches = _count_custom_launches(trial)
    if not custom_launches:
        return SKIP

    pending = deque(_first_delays(trial))
    while pending:
        delays = pending.popleft()
        try:
            inspection, changed_output = _run(trial, delays)
        except RuntimeError as error:
            if is_device_timeout(error):
                raise
            # The plain build has run, so this one's failure is not the kernel's.
            return _unchecked(trial, f"the inspected build failed: {compiler_error(error) or first_words(error)}")
        if len(inspection.launches) == custom_launches:
            trial.counted = [launch.work() for launch in inspection.launches]
        race = _first_reported_race(inspection)
        if race:
            return race
        if changed_output:
            return f"{_cause_of_change(trial, delays, inspection)}; {changed_output}"
        # Only a run shows whether cores signal to each other. If they do, whole cores are slowed next, half at a time.
        is_last_slow_kernel = delays.slow == KERNELS[-1:]
        if is_last_slow_kernel and _has_cores_that_signal(inspection):
            pending.extend(Delays(slow=KERNELS, slow_cores=(colour,)) for colour in COLOURS)

    if len(inspection.launches) < custom_launches:
        distinct_reasons = dict.fromkeys(inspection.unfollowed)
        return _unchecked(trial, "; ".join(distinct_reasons) or "a launch is not a Program's")
    return None


def _count_custom_launches(trial: Trial) -> int:
    if not trial.capture:
        return 0
    return sum(launch.work is None for launch in trial.capture.launches)


def _first_delays(trial: Trial) -> list[Delays]:
    """Return one run's delays for each kernel that is to be slow. An expensive case gets one run, with none slow."""
    if trial.promise.expensive:
        return [Delays()]
    return [Delays(slow=(kernel,)) for kernel in KERNELS]


def _run(trial: Trial, delays: Delays) -> DelayedRun:
    trial.soil()  # or the last call's data, still in L1, would pass for data that has not arrived
    with inspecting(delays) as inspection:
        result = trial.run()
    return DelayedRun(inspection, trial.bits_problem(result))


def _first_reported_race(inspection: Inspection) -> str | None:
    reported = (race for launch in inspection.launches for race in launch.races())
    return next(reported, None)


def _has_cores_that_signal(inspection: Inspection) -> bool:
    return any(launch.has_semaphores and launch.cores > 1 for launch in inspection.launches)


def _unchecked(trial: Trial, reason: str) -> str:
    """Note in the variant's row why it was not checked, and return SKIP."""
    trial.columns["note"] = f"races were not checked, and work not counted: {reason}"
    return SKIP


def _cause_of_change(trial: Trial, delays: Delays, inspection: Inspection) -> str:
    """Say which of the delays changed the output.

    No processor saw a race in its own calls, so a kernel touches the data itself. More runs, with fewer delays, find
    what brings that out.
    """
    needs_late_reads = not _changes_output(trial, delays._replace(late=()))
    if needs_late_reads:
        for kernel in KERNELS_THAT_READ:
            only_this_kernel = delays._replace(late=(kernel,))
            if _changes_output(trial, only_this_kernel):
                site = _guilty_read(trial, only_this_kernel, _read_sites(inspection, kernel))
                place = f" at {site}" if site else ""
                return f"the {kernel} kernel's data is used before its read{place} has landed"
    if delays.slow == KERNELS:
        return "a core does not wait for another: when every other core is slow"
    if delays.slow:
        return f"another kernel uses a buffer without waiting for the {delays.slow[0]} kernel: when that is slow"
    return "the result depends on the processors' speed"


def _changes_output(trial: Trial, delays: Delays) -> bool:
    return bool(_run(trial, delays).changed_output)


def _read_sites(inspection: Inspection, kernel: str) -> list[Site]:
    """List the lines on which this kernel starts a read, in all the launches."""
    distinct_sites = dict.fromkeys(site for launch in inspection.launches for site in launch.sites.get(kernel, ()))
    return [site for site in distinct_sites if "read" in site.code and "barrier" not in site.code]


def _guilty_read(trial: Trial, delays: Delays, sites: list[Site]) -> Site | None:
    """Return the first of these lines whose reads, when only they are late, change the output."""
    for site in sites:
        if _changes_output(trial, delays._replace(late_site=site)):
            return site
    return None
