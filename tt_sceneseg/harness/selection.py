"""Which probes, cases and variants the options ask for."""

import fnmatch
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from tt_sceneseg.contract.promise import method_of
from tt_sceneseg.contract.sizes import ONE_DRAW, SCAN
from tt_sceneseg.harness.listing import EVERY
from tt_sceneseg.harness.options import BUILT_IN, REWRITES, Options
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.worker.messages import Job, Probe, plain_text

SCAN_OF_REWRITES = "scan"  # the name of that probe
NAMED = (*BUILT_IN, SCAN_OF_REWRITES)
SHOWN = 40  # names in a message


class Unknown(InputError):
    """The options name a probe, a case or a variant that does not exist.

    Releases up to format version 2 read the message when they run a newer commit, so its wording must stay.
    """

    def __init__(self, message: str, what: str = "", name: str = "") -> None:
        super().__init__(message)
        self.what = what  # `probe`, `case` or `variant`
        self.name = name  # as the options give it


def probes_of(options: Options) -> list[Probe]:
    """The probes that the options name, each once."""
    specs = list(options.probe or BUILT_IN)
    if scans_rewrites(options):
        specs.append(SCAN_OF_REWRITES)
    probes = list(dict.fromkeys(map(find_probe, specs)))
    for name, count in Counter(probe.name for probe in probes).items():
        if count > 1:
            raise InputError(f"two probe files are named {name}.py, and would have one history; rename one")
    return probes


def scans_rewrites(options: Options) -> bool:
    """Whether `--scan` adds the scan of the graph rewrites. It does unless only probe files are chosen."""
    return bool(options.scan) and any(spec in NAMED for spec in options.probe or BUILT_IN)


def find_probe(given: str) -> Probe:
    """The built-in probe of this name, or the probe file at this path."""
    if given in NAMED:
        return Probe(given, given, f"tt_sceneseg.probes.{given}")
    path = Path(given).expanduser().absolute()
    if path.suffix != ".py":
        raise Unknown(f"unknown probe {given!r}: give one of {', '.join(NAMED)}, or a .py file", "probe", given)
    if not path.is_file():
        raise Unknown(f"probe file {path} does not exist", "probe", given)
    if path.stem in NAMED:
        raise InputError(f"probe file {path} would have one history with the built-in {path.stem}; rename it")
    return Probe(plain_text(path.stem), str(path))


def select(jobs: Sequence[Job], options: Options, only: Collection[tuple[str, str]] | None = None) -> list[Job]:
    """The jobs and variants that the options choose. `only` has the probes and cases of an earlier run.

    A probe that could not be listed may have any case and any variant. So it is always chosen, and no name is refused.
    """
    unlisted = [job for job in jobs if job.listing_faults]
    chosen = [job for job in jobs if not job.listing_faults]
    is_strict = not unlisted
    if only is not None:
        if is_strict:
            _require_still_there(only, chosen, options)
        chosen = [job for job in chosen if (job.probe.name, job.case) in only or (job.probe.name, EVERY) in only]
    else:
        chosen = [job for job in chosen if not job.takes_hours or job.case in options.case]
    if options.smallest:
        chosen = [job for job in chosen if job.smallest or job.is_from_scan]
    if options.case:
        cases = _named("case", options.case, (job.case for job in chosen), is_strict)
        chosen = [job for job in chosen if job.case in cases]
    if options.variant:
        variants = _named("variant", options.variant, (name for job in chosen for name in job.promises), is_strict)
        chosen = [narrowed(job, variants) for job in chosen if variants & set(job.promises)]
    if not (chosen or unlisted):
        raise InputError("no case is left to run")
    if options.scan and only is None:
        _warn_of_missing_scans(jobs, chosen, options)
    return chosen + unlisted


def _warn_of_missing_scans(listed: Sequence[Job], chosen: Sequence[Job], options: Options) -> None:
    """Say so if `--scan` draws no sizes for a probe that the user has named."""
    with_scan = {job.probe for job in listed if job.drawn_jobs}
    scanned = {job.probe for job in chosen if job.is_from_scan}
    for probe in dict.fromkeys(job.probe for job in chosen if options.probe):
        if probe in scanned or probe.spec in (*REWRITES, SCAN_OF_REWRITES):
            continue
        if probe not in with_scan:
            why = "it has no function scan(context, size)"
        else:
            why = f"they are its case `{SCAN}`, which --case or --variant leaves out"
        warnings.warn(f"--scan tries no sizes of probe {probe.name}: {why}", stacklevel=1)


def _require_still_there(only: Collection[tuple[str, str]], jobs: Sequence[Job], options: Options) -> None:
    """Refuse to pass over a case of an earlier run, unless the user has left its probe out."""
    probes = {job.probe.name for job in jobs}
    present = {(job.probe.name, job.case) for job in jobs} | {(probe, EVERY) for probe in probes}
    for probe, case in sorted(set(only) - present):
        if probe in probes or not options.probe:
            raise InputError(f"the chosen probes no longer have case {probe} {case}; name its probe and samples")


def narrowed(job: Job, variants: Collection[str]) -> Job:
    """The job with only these variants, those that they promise something against, and so on."""
    chosen = {name: promise for name, promise in job.promises.items() if name in variants}
    methods = {method for promise in chosen.values() for method in promise.held_against}
    needed = {name for name in job.promises if method_of(name) in methods}
    if needed - set(chosen):
        return narrowed(job, {*chosen, *needed})
    return replace(job, promises=chosen)


def matching(what: str, wanted: str, names: list[str]) -> list[str]:
    """The cases or variants that `wanted` names.

    That is the name itself, or else a pattern's matches, or else the ids that start so, or every setting of a sweep.
    """
    if wanted in names:
        return [wanted]
    if what == "case":
        return fnmatch.filter(names, wanted) or fnmatch.filter(names, f"{wanted}_*")
    bracket = "[[]"  # the pattern for the `[` that opens a sweep's setting
    return fnmatch.filter(names, wanted.replace("[", bracket)) or fnmatch.filter(names, f"{wanted}{bracket}*")


def _named(what: str, wanted: Sequence[str], names: Iterable[str], is_strict: bool) -> set[str]:
    """All that the wanted names match. If it is strict, each must match something."""
    known = list(dict.fromkeys(names))
    matched = set()
    for name in wanted:
        matches = matching(what, name, known)
        if is_strict and not matches:
            more = ", ..." if len(known) > SHOWN else ""
            message = f"unknown {what} {name!r}; the chosen probes have: {', '.join(known[:SHOWN])}{more}"
            if what == "case" and name == SCAN:
                message += ". That case takes --scan N, and a probe with a function scan(context, size)"
            if what == "case" and name.startswith(ONE_DRAW):
                message += ". None has a scan that draws sizes of just these names, and allows these values"
            raise Unknown(message, what, name)
        matched.update(matches)
    return matched
