"""Makes every Python process of a commit's run start with `origins`, and reads what that has found."""

import json
import os
import re
import shutil
import sysconfig
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path, PurePath

from tt_sceneseg.commits.origins.copies import PROJECT_FILES, normalised
from tt_sceneseg.commits.origins.places import NOTED, REFUSED, SETTINGS_VARIABLE, STARTED, Places, real
from tt_sceneseg.hardware import ttnn_release
from tt_sceneseg.hardware.target.base import RESET_VARIABLE
from tt_sceneseg.hardware.target.simulators import Simulator
from tt_sceneseg.harness.options import Options
from tt_sceneseg.system import files, guard

ORIGINS = Path(__file__).with_name("origins")
COPY_NAME = "_tt_sceneseg_origins"  # the commit may have a `tt_sceneseg` of its own
SITECUSTOMIZE = f"from {COPY_NAME}.start import start\n\nstart()\n"
HARNESS_PACKAGES = ("tt_sceneseg", "flows", "tasks")
PROJECT_NAME = re.compile(r"""(?:^|\bsetup\()\s*name\s*=\s*["']?([\w.-]+)""", re.MULTILINE)  # in any of PROJECT_FILES


class Startup:
    """The start-up code of one run, and what its processes say about the code that they load."""

    def __init__(self, working_tree: Path, tree: Path, paths: Sequence[str], options: Options, folder: Path) -> None:
        """`paths` are the commit's files, which are in `tree`. `folder` is the run's own, for temporary files."""
        self._code = folder / "startup"
        shutil.copytree(ORIGINS, self._code / COPY_NAME)
        (self._code / "sitecustomize.py").write_text(SITECUSTOMIZE)
        self._ledger = folder / "ledger.jsonl"
        self._ledger.touch()
        modules = modules_of(paths)
        places = Places(
            working_tree=real(working_tree),
            tree=real(tree),
            modules=modules,
            projects=_projects(tree, paths),
            exempt=[real(path) for path in (folder, *_exempt(options, has_harness="tt_sceneseg" in modules))],
            inputs=[real(path) for path in (*options.samples, options.weights)],
            ledger=self._ledger,
        )
        self._settings = folder / "origins.json"
        self._settings.write_text(json.dumps(vars(places), default=str))

    def variables(self, first: Iterable[Path] = ()) -> dict[str, str]:
        """Give the environment that makes Python start so. The folders `first` go before the user's PYTHONPATH."""
        users = [Path(folder).absolute() for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder]
        import_path = os.pathsep.join(map(str, [self._code, *first, *users]))
        return {SETTINGS_VARIABLE: str(self._settings), "PYTHONPATH": import_path}

    @property
    def was_started(self) -> bool:
        return bool(self._texts(STARTED))

    @property
    def refusals(self) -> list[str]:
        return self._texts(REFUSED)

    @property
    def notes(self) -> list[str]:
        return self._texts(NOTED)

    def _texts(self, wanted: str) -> list[str]:
        entries = map(json.loads, files.Tail(self._ledger).lines())
        return list(dict.fromkeys(text for kind, text in entries if kind == wanted))


def modules_of(paths: Collection[str]) -> dict[str, list[str]]:
    """Index Python files by each name that they would have if a folder above them were on the import path."""
    sources = [PurePath(path) for path in paths if path.endswith(".py")]
    packages = {source.parent for source in sources if source.name == "__init__.py"}
    modules = defaultdict(list)
    for source in sources:
        module = source.parent if source.name == "__init__.py" else source.with_suffix("")
        for root in module.parents:
            if root not in packages or not root.name:
                modules[".".join(module.relative_to(root).parts)].append(str(source))
    return dict(modules)


def _projects(tree: Path, paths: Iterable[str]) -> list[str]:
    """Name the distributions that the commit defines."""
    names = []
    for path in paths:
        if PurePath(path).name in PROJECT_FILES and (tree / path).is_file():
            names += PROJECT_NAME.findall((tree / path).read_text(errors="replace"))[:1]
    return [normalised(name) for name in names]


def _exempt(options: Options, has_harness: bool) -> list[str | Path]:
    """List what may lie inside the repository and still is no part of a commit."""
    places: list[str | Path | None] = [
        options.root / "runs",
        options.root / "cases",
        options.root / "attempts",
        sysconfig.get_path("stdlib"),
        guard.__file__,  # ours, and not the commit's: it starts the run, and has the run's environment
        ttnn_release.folder(),
        Simulator().path,
        *filter(os.path.isfile, os.environ.get(RESET_VARIABLE, "").split()),
    ]
    if not has_harness:
        places += [files.PACKAGE.with_name(package) for package in HARNESS_PACKAGES]
    return [place for place in places if place]
