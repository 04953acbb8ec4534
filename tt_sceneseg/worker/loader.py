"""Load a probe, and describe its cases.

A process loads the built-in probes or one file, so no probe meets another's helpers or patches.
"""

import importlib
import importlib.util
import site
import sys
import traceback
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, get_args

from tt_sceneseg.contract.case import Case, ShownAs
from tt_sceneseg.contract.context import BaseContext
from tt_sceneseg.contract.promise import BASELINES, Promise, method_of
from tt_sceneseg.contract.sizes import SCAN, values_in
from tt_sceneseg.hardware.target import Target
from tt_sceneseg.results.store.schema import PROFILE_CASE, PROFILE_VARIANT
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.worker import scans
from tt_sceneseg.worker.messages import Job, Probe, SizesAsked, plain_text
from tt_sceneseg.worker.sources import sources_of, uses_dprint


def jobs_of(probe: Probe, context: BaseContext, target: Target, sizes: SizesAsked | None = None) -> list[Job]:
    """Describe each case as a job, the smallest first, and then the sizes that are asked of the probe's scan.

    Whatever goes wrong becomes an error that names the probe.
    """
    try:
        return _jobs_of(probe, context, target, sizes or SizesAsked())
    except InputError as error:
        where = _line_in(probe, error.__cause__) if error.__cause__ else ""
        raise InputError(f"probe {probe.spec}{where}: {error}") from None
    except (Exception, SystemExit) as error:
        where = _line_in(probe, error)
        raise InputError(f"probe {probe.spec} failed to load{where}: {type(error).__name__}: {error}") from None


def _line_in(probe: Probe, error: BaseException) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == probe.spec]
    return f" at line {lines[-1]}" if lines else ""


def drawn_case(job: Job, context: BaseContext) -> Case:
    """The case of a job that has a draw."""
    assert job.draw
    return scans.case_at(_module(job.probe).scan, context, job.draw.values)


def job_near(session: Any, job: Job, values: Mapping[str, int]) -> Job:
    """The job of the same scan whose sizes are nearest to these. The run calls this while it shrinks a failure."""
    scanned = scans.case_near(_module(job.probe).scan, session.context, values)
    return _drawn_job(job, scanned, session.target)


def cases_of(probe: Probe, context: BaseContext) -> dict[str, Case]:
    """The probe's cases by id, in its own order."""
    module = _module(probe)
    if not callable(getattr(module, "cases", None)):
        raise InputError("it has no function cases(context)")
    cases: dict[str, Case] = {}
    for case in module.cases(context):
        if not isinstance(case, Case):
            raise InputError(f"cases(context) must give instances of Case, not {type(case).__name__}")
        case_id = getattr(case, "id", None)
        if not isinstance(case_id, str) or not case_id or plain_text(case_id) in cases:
            raise InputError(f"each case needs a text id of its own, and one has {case_id!r}")
        cases[plain_text(case_id)] = case
    if not cases:
        raise InputError("cases(context) gave no cases")
    return cases


def _jobs_of(probe: Probe, context: BaseContext, target: Target, sizes: SizesAsked) -> list[Job]:
    cases = sorted(cases_of(probe, context).values(), key=lambda case: not case.smallest)
    module = _module(probe)
    sources = sources_of(Path(str(module.__file__)))
    of_probe = Job(
        probe,
        case="",
        promises={},
        labels={"kernel_hash": files.sha256(*sources)},
        prints=uses_dprint(sources),
    )
    jobs = [
        replace(
            of_probe,
            case=plain_text(case.id),
            promises=promises_of(case, target),
            smallest=bool(case.smallest) or case is cases[0],  # every probe has at least one
            takes_hours=bool(case.takes_hours),
            labels={**of_probe.labels, **_labels_of(case)},
            case_class=plain_text(type(case).__qualname__),
        )
        for case in cases
    ]
    if probe.module and hasattr(module, "profile") and target.on_device and target.has_traces:
        promises = {PROFILE_VARIANT: Promise(timed=False)}
        jobs.append(replace(of_probe, case=PROFILE_CASE, promises=promises, is_profile=True))
    if not callable(getattr(module, "scan", None)):
        return jobs
    of_scan = _jobs_of_scan(module.scan, of_probe, context, target, sizes)
    for case_id in sorted({job.case for job in jobs} & {job.case for job in of_scan}):
        raise InputError(f"the id {case_id!r} is that of its drawn sizes; give its case another")
    return jobs + of_scan


def _jobs_of_scan(
    scan: scans.ScanFunction, of_probe: Job, context: BaseContext, target: Target, sizes: SizesAsked
) -> list[Job]:
    """One job that stands for all the drawn sizes, and one for each named draw that this scan allows."""
    jobs = []
    if sizes.how_many:
        cases = scans.drawn_cases(scan, context, sizes.how_many)
        drawn_jobs = tuple(_drawn_job(of_probe, scanned, target) for scanned in cases)
        promises = {name: promise for job in drawn_jobs for name, promise in job.promises.items()}
        jobs.append(replace(of_probe, case=SCAN, promises=promises, drawn_jobs=drawn_jobs))
    for case_id in sizes.named:
        values = values_in(case_id)
        scanned = scans.case_near(scan, context, values or {})
        if scanned.draw.values == values:
            jobs.append(replace(_drawn_job(of_probe, scanned, target), case=case_id))
    return jobs


def _drawn_job(of_probe: Job, scanned: scans.Scanned, target: Target) -> Job:
    """Describe a drawn case. It is not timed, and has a baseline only if that is needed to judge another variant."""
    draw, case = scanned
    promises = {
        name: replace(promise, timed=False, faster=False) for name, promise in promises_of(case, target).items()
    }
    ours = {name for name, promise in promises.items() if method_of(name) not in BASELINES or promise.has_kernels}
    needed = ours.union(*(promises[name].held_against for name in ours))
    if needed:
        promises = {name: promise for name, promise in promises.items() if name in needed}
    case_class = plain_text(type(case).__qualname__)
    return replace(of_probe, case=draw.case_id, promises=promises, case_class=case_class, draw=draw)


def promises_of(case: Case, target: Target) -> dict[str, Promise]:
    """What the case's variants promise on this target. A promise that could never fail is refused."""
    declared = case.promises()
    if not declared:
        raise InputError(f"case {case.id} has no method marked @variant(...)")
    methods = set(map(method_of, declared))
    promises = {}
    for name, promise in declared.items():
        if method_of(name) in promise.rivals:
            raise InputError(f"in case {case.id}, {method_of(name)} promises to beat itself")
        removed = _removed_rivals(case, promise)
        for missing in sorted(promise.held_against - methods - removed):
            raise InputError(f"case {case.id} promises something against {missing}, and has no {missing} variant")
        promises[name] = promise.on(target)
        if removed:
            promises[name] = replace(promises[name], faster=tuple(sorted(promises[name].rivals - removed)))
    _require_timed_rivals(case, promises)
    return promises


def _removed_rivals(case: Case, promise: Promise) -> set[str]:
    """The rivals that the case has set to None, as with `plain = None` in a subclass of a built-in case.

    Neither `stock` nor the last rival can be removed so.
    """
    removed = {rival for rival in promise.rivals - {"stock"} if hasattr(case, rival) and getattr(case, rival) is None}
    return removed if promise.rivals - removed else set()


def _require_timed_rivals(case: Case, promises: Mapping[str, Promise]) -> None:
    untimed = {method_of(name) for name, promise in promises.items() if not promise.timed}
    for name, promise in promises.items():
        for rival in promise.rivals:
            if untimed & {method_of(name), rival}:
                raise InputError(f"in case {case.id}, {name} promises to beat {rival}, so both must be timed")


def _labels_of(case: Case) -> dict[str, Any]:
    """The result columns that the case itself gives before it runs."""
    if case.shown_as not in (None, *get_args(ShownAs)):
        raise InputError(f"shown_as of case {case.id} must be 'mask', 'block' or None, not {case.shown_as!r}")
    labels = {"shown_as": case.shown_as and plain_text(case.shown_as)}
    if case.sample:
        labels["sample"] = plain_text(case.sample.name)
        labels["sample_hash"] = plain_text(case.sample.sha256)
    return labels


@cache
def _module(probe: Probe) -> ModuleType:
    if probe.module:
        return importlib.import_module(probe.module)
    # A helper beside the probe goes before an installed package of its name, but not before Python's own modules.
    installed = [index for index, folder in enumerate(sys.path) if folder in site.getsitepackages()]
    sys.path.insert(min(installed, default=len(sys.path)), str(Path(probe.spec).parent))
    sys.dont_write_bytecode = True  # cached bytecode hides an edit of the same size within the same second
    spec = importlib.util.spec_from_file_location("the_probe", probe.spec)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)
    return module
