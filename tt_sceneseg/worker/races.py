"""The check `races`: each `Program` again, in a build whose transfers are as late as a card's may be."""

from tt_sceneseg.program.instrument.inspection import Delays, Inspection, inspecting
from tt_sceneseg.worker.exceptions import compiler_error, first_words, is_device_timeout
from tt_sceneseg.worker.trial import SKIP, Trial

KERNELS = ("reader", "compute", "writer")


def races(t: Trial) -> str | None:
    if not (custom := sum(launch.work is None for launch in t.capture.launches) if t.capture else 0):
        return SKIP
    turns = [Delays()] if t.promise.expensive else [Delays(slow=(kernel,)) for kernel in KERNELS]
    while turns:
        try:
            inspection, changed = _run(t, turn := turns.pop(0))
        except RuntimeError as error:  # the plain build has run, so this one's failure is not the kernel's
            if is_device_timeout(error):
                raise
            return _unchecked(t, f"the inspected build failed: {compiler_error(error) or first_words(error)}")
        if len(inspection.launches) == custom:
            t.counted = [launch.work() for launch in inspection.launches]
        if race := next((race for launch in inspection.launches for race in launch.races()), None):
            return race
        if changed:
            return f"{_cause(t, turn, inspection)}; {changed}"
        if turn.slow == ("writer",) and any(
            each.has_semaphores and len(each.reports) > 1 for each in inspection.launches
        ):
            turns += [Delays(KERNELS, slow_cores=(colour,)) for colour in (0, 1)]
    if len(inspection.launches) < custom:
        return _unchecked(t, "; ".join(dict.fromkeys(inspection.unfollowed)) or "a launch is not a Program's")
    return None


def _unchecked(t: Trial, why: str) -> str:
    t.columns["note"] = f"races were not checked, and work not counted: {why}"
    return SKIP


def _run(t: Trial, turn: Delays) -> tuple[Inspection, str | None]:
    t.soil()  # or the last call's data, still in L1, would pass for data that has not arrived
    with inspecting(turn) as inspection:
        result = t.run()
    return inspection, t.bits_problem(result)


def _cause(t: Trial, turn: Delays, inspection: Inspection) -> str:
    """No processor saw a race in its own calls, so a kernel touches the data itself. Find what brings it out."""
    if not _run(t, turn._replace(late=()))[1]:
        for kernel in ("reader", "writer"):
            if _run(t, turn._replace(late=(kernel,)))[1]:
                sites = dict.fromkeys(site for each in inspection.launches for site in each.sites.get(kernel, ()))
                reads = (site for site in sites if "read" in site.code and "barrier" not in site.code)
                site = next((each for each in reads if _run(t, turn._replace(late=(kernel,), late_site=each))[1]), None)
                return f"the {kernel} kernel's data is used before its read{f' at {site}' if site else ''} has landed"
    if turn.slow == KERNELS:
        return "a core does not wait for another: when every other core is slow"
    if turn.slow:
        return f"another kernel uses a buffer without waiting for the {turn.slow[0]} kernel: when that is slow"
    return "the result depends on the processors' speed"
