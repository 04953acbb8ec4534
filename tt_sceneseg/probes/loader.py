"""Finding a probe by name or path, and its cases."""

import hashlib
import importlib
import importlib.util
import os
import sys
import traceback
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType

from tt_sceneseg import files
from tt_sceneseg.errors import InputError
from tt_sceneseg.probes.case import Case, Context

BUILT_IN = ("se", "stem", "blocks", "network", "conv_taps", "group_norm", "geglu", "layout", "phases")
OPT_IN = ("scan",)
PACKAGE = Path(__file__).parent.parent


@dataclass(frozen=True)
class Probe:
    name: str
    spec: str  # what --probe takes: a built-in name, or an absolute path

    @staticmethod
    def find(given: str) -> "Probe":
        if given in BUILT_IN + OPT_IN:
            return Probe(given, given)
        path = Path(given).expanduser().absolute()
        if path.suffix != ".py":
            raise InputError(f"unknown probe {given!r}: give one of {', '.join(BUILT_IN + OPT_IN)}, or a .py file")
        if not path.is_file():
            raise InputError(f"probe file {path} does not exist")
        if path.stem in BUILT_IN + OPT_IN:
            raise InputError(f"probe file {path} would share its history with the built-in {path.stem}; rename it")
        return Probe(path.stem, str(path))

    def source_hash(self) -> str:
        """Of the kernels: ours and the code that launches them, or the user's file and the C++ beside it."""
        if self.name == self.spec:
            sources = [path for folder in ("tt", "graph") for path in (PACKAGE / folder).rglob("*")]
            return files.sha256(*sorted(path for path in sources if path.suffix in (".py", ".cpp", ".h")))
        path = Path(self.spec)
        beside = [*path.parent.glob("*"), *path.parent.glob("kernels/*")]
        return files.sha256(path, *sorted(each for each in beside if each.suffix in (".cpp", ".h", ".hpp")))

    def cases(self, context: Context) -> list[Case]:
        try:
            module = _module(self.spec)
            if not callable(getattr(module, "cases", None)):
                raise InputError("it has no function cases(context)")
            return _validated(list(module.cases(context)))
        except InputError as error:
            raise InputError(f"probe {self.spec}: {error}") from None
        except (Exception, SystemExit) as error:
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self.spec]
            where = f" at line {lines[-1]}" if lines else ""
            raise InputError(f"probe {self.spec} failed to load{where}: {type(error).__name__}: {error}") from None


def _validated(cases: list[Case]) -> list[Case]:
    if not cases:
        raise InputError("cases(context) gave no cases")
    seen = set()
    for case in cases:
        if not isinstance(case, Case):
            raise InputError(f"cases(context) must give instances of Case, not {type(case).__name__}")
        if not isinstance(getattr(case, "id", None), str) or not case.id or case.id in seen:
            raise InputError(f"each case needs a text id of its own, and one has {getattr(case, 'id', None)!r}")
        if not (promises := case.promises()):
            raise InputError(f"case {case.id} has no method marked @variant(...)")
        if "stock" not in promises and any(each.faster or each.times_stock for each in promises.values()):
            raise InputError(f"case {case.id} promises something against stock, and has no stock variant")
        seen.add(case.id)
    return cases


@cache
def _module(spec: str) -> ModuleType:
    if spec in BUILT_IN + OPT_IN:
        return importlib.import_module(f"tt_sceneseg.probes.{spec}")
    name = f"probe_{hashlib.sha256(os.fsencode(spec)).hexdigest()[:12]}"
    module_spec = importlib.util.spec_from_file_location(name, spec)
    assert module_spec and module_spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(module_spec)
    sys.path.append(str(Path(spec).parent))  # for the helpers beside it
    module_spec.loader.exec_module(module)
    return module
