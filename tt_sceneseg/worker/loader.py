"""Loading a probe. A process loads the built-in probes or one file, so no probe meets another's helpers or patches."""

import importlib
import importlib.util
import site
import sys
import traceback
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType

from tt_sceneseg.contract.case import Case, Context
from tt_sceneseg.hardware.target import Target
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.worker.messages import Job, Probe, plain_text
from tt_sceneseg.worker.sources import sources_of, uses_dprint


def jobs_of(probe: Probe, context: Context, target: Target) -> list[Job]:
    """The smallest cases first. The first case always counts as one."""
    try:
        cases = sorted(cases_of(probe, context).values(), key=lambda case: not case.smallest)
        sources = sources_of(Path(str(_module(probe).__file__)))
        common = Job(probe, "", {}, labels={"kernel_hash": files.sha256(*sources)}, prints=uses_dprint(sources))
        return [_job(common, case, target, bool(case.smallest) or case is cases[0]) for case in cases]
    except InputError as error:
        raise InputError(f"probe {probe.spec}: {error}") from None
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == probe.spec]
        where = f" at line {lines[-1]}" if lines else ""
        raise InputError(f"probe {probe.spec} failed to load{where}: {type(error).__name__}: {error}") from None


def cases_of(probe: Probe, context: Context) -> dict[str, Case]:
    module, found = _module(probe), {}
    if not callable(getattr(module, "cases", None)):
        raise InputError("it has no function cases(context)")
    for case in module.cases(context):
        if not isinstance(case, Case):
            raise InputError(f"cases(context) must give instances of Case, not {type(case).__name__}")
        if not isinstance(getattr(case, "id", None), str) or not case.id or plain_text(case.id) in found:
            raise InputError(f"each case needs a text id of its own, and one has {getattr(case, 'id', None)!r}")
        found[plain_text(case.id)] = case
    if not found:
        raise InputError("cases(context) gave no cases")
    return found


def _job(common: Job, case: Case, target: Target, smallest: bool) -> Job:
    if not (declared := case.promises()):
        raise InputError(f"case {case.id} has no method marked @variant(...)")
    if "stock" not in declared and any(promise.needs_stock for promise in declared.values()):
        raise InputError(f"case {case.id} promises something against stock, and has no stock variant")
    labels = dict(common.labels)
    if case.sample:
        labels |= {"sample": plain_text(case.sample.name), "sample_hash": plain_text(case.sample.sha256)}
    promises = {name: promise.on(target) for name, promise in declared.items()}
    return replace(common, case=plain_text(case.id), promises=promises, smallest=smallest, labels=labels)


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
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
