"""Puts the import redirection and the audit hook in place. Our `sitecustomize` calls this."""

import sys
import traceback
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

from .audit import Auditor
from .imports import Redirector
from .places import REFUSED, STARTED, Places, WrongCode

STARTUP_FOLDER = str(Path(__file__).parent.parent)


def start() -> None:
    places = Places.from_environment()
    try:
        redirector = _install(places)
    except Exception as error:  # Python would print it, and go on with no checks
        places.record(REFUSED, str(error) if isinstance(error, WrongCode) else traceback.format_exc(limit=-1))
        raise
    places.record(STARTED)
    try:
        _run_users_sitecustomize(redirector)
    finally:
        redirector.go_first()  # it may have added finders


def _install(places: Places) -> Redirector:
    sys.path[:] = [folder for folder in sys.path if folder != STARTUP_FOLDER]
    redirector = Redirector(places)
    for module in list(sys.modules.values()):  # those that a .pth file has imported already
        file = getattr(module, "__file__", None)
        if isinstance(file, str):
            places.check_file(Path(file))
    redirector.go_first()
    redirector.redirect_import_path()
    # The working tree's own run gets the hook too: it slows Python a little, and both sides must be timed alike.
    sys.addaudithook(Auditor(places).hear)
    return redirector


def _run_users_sitecustomize(redirector: Redirector) -> None:
    """Run the `sitecustomize` that ours has taken the place of."""
    spec = PathFinder.find_spec("sitecustomize")
    if spec is None:
        redirector.note_if_untracked("sitecustomize", sys.path)
        return
    spec = redirector.corrected(spec)
    module = module_from_spec(spec)
    sys.modules["sitecustomize"] = module
    if spec.loader:
        spec.loader.exec_module(module)
