"""Knows which files are the commit's and which the working tree's, and refuses the latter."""

import filecmp
import json
import os
import re
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NoReturn

SETTINGS_VARIABLE = "TT_SCENESEG_ORIGINS"  # names a JSON file with the fields of `Places`
STARTED = "started"
REFUSED = "refused"
NOTED = "noted"

CPP_SUFFIXES = {".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tpp"}
CODE_SUFFIXES = CPP_SUFFIXES | {".py", ".pyc", ".pyx", ".so", ".o", ".a", ".s", ".S", ".sh", ".zip", ".whl", ".egg"}
ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta", "*.dist-info")
INCLUDE = re.compile(r'#\s*include\s*["<]([^">\n]+)[">]')


class WrongCode(ImportError):
    """A file that is not the commit's was about to be loaded."""


@dataclass
class Places:
    """Where things are, for one run of one commit. All paths are real ones, with no links in them."""

    working_tree: Path
    tree: Path  # the commit's files, or the working tree itself if that is what is being run
    modules: dict[str, list[str]]  # the commit's Python files, by each name under which they could be imported
    projects: list[str]  # the names of the distributions that the commit defines
    exempt: list[Path]  # these are nobody's kernels, wherever they lie: Python, ttnn, the results
    inputs: list[Path]  # weights and samples, which both sides take from the same place
    ledger: Path  # tells the process that started the run what has happened here

    @staticmethod
    def from_environment() -> "Places":
        settings = json.loads(Path(os.environ[SETTINGS_VARIABLE]).read_bytes())
        return Places(
            working_tree=Path(settings["working_tree"]),
            tree=Path(settings["tree"]),
            modules=settings["modules"],
            projects=settings["projects"],
            exempt=[Path(path) for path in settings["exempt"]],
            inputs=[Path(path) for path in settings["inputs"]],
            ledger=Path(settings["ledger"]),
        )

    @property
    def is_export(self) -> bool:
        return self.tree != self.working_tree

    def record(self, kind: str, text: str = "") -> None:
        with self.ledger.open("a", encoding="ascii") as ledger:
            ledger.write(json.dumps([kind, text]) + "\n")

    def refuse(self, reason: str) -> NoReturn:
        """Stop the loading. It is recorded first, since the probe may catch the exception."""
        self.record(REFUSED, reason)
        raise WrongCode(reason)

    def is_exempt(self, path: Path) -> bool:
        return is_under(path, self.exempt)

    def in_working_tree(self, path: Path) -> bool:
        """Say whether a path is among the working tree's own files, and not in an environment that lies there."""
        if not is_under(path, [self.working_tree]) or self.is_exempt(path):
            return False
        if self.is_export and is_under(path, [self.tree]):  # the temporary folder may be inside the repository
            return False
        within = path.relative_to(self.working_tree)
        folders = [folder for folder in (within, *within.parents) if folder.name]
        if self.is_export:
            folders = [folder for folder in folders if not (self.tree / folder).exists()]
        return not any(_is_environment(self.working_tree / folder) for folder in folders)

    def counterpart(self, path: Path) -> Path | None:
        """Find the commit's version of a file or folder of the working tree."""
        for spelling in (Path(os.path.normpath(path.absolute())), real(path)):
            if self.in_working_tree(spelling):
                own = self.tree / spelling.relative_to(self.working_tree)
                if own.exists() and not self.in_working_tree(real(own)):
                    return own
        return None

    def check_file(self, path: Path) -> None:
        """Refuse a file of the working tree, unless it is data or has exactly the commit's bytes."""
        file = real(path)
        if not (self.is_export and self.in_working_tree(file) and file.is_file()):
            return
        is_code = file.suffix in CODE_SUFFIXES
        if not is_code and is_under(file, self.inputs):
            return
        own = self.counterpart(path)
        if own and not filecmp.cmp(file, own, shallow=False):
            self.refuse(f"it reads {file} from the working tree, and the commit's version of that file differs")
        if not own and (is_code or is_tracked(file)):
            self.refuse(f"it reads {file} from the working tree, and the commit has no such file")

    def check_cpp(self, text: str, folders: Iterable[Path]) -> None:
        """Check every header that the compiler could take for this C++, looking in `folders` for relative names."""
        searched = list(folders)
        seen = set()
        pending = [(text, searched)]
        while pending:
            text, beside = pending.pop()
            headers = [folder / name for name in INCLUDE.findall(text) for folder in (Path("/"), *beside)]
            for header in filter(os.path.isfile, headers):
                if real(header) not in seen:
                    seen.add(real(header))
                    self.check_file(header)
                    pending.append((header.read_text(errors="replace"), [header.parent, *searched]))


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def is_under(path: Path, folders: Iterable[Path]) -> bool:
    """Say whether a path is one of these, or inside one. It is asked at each `open`, and text is quickest."""
    text = f"{path}/"
    return any(text.startswith(f"{str(folder).rstrip('/')}/") for folder in folders)


def is_tracked(file: Path) -> bool:
    return bool(git(file.parent, "--literal-pathspecs", "ls-files", "--", file.name))


def git(folder: Path, *words: str) -> str | None:
    """Run git on the repository that holds a folder. Gives its output, or None if it fails."""
    command = ["git", "--no-optional-locks", "-C", str(folder), *words]
    process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False)
    return None if process.returncode else process.stdout.strip()


@cache
def _is_environment(folder: Path) -> bool:
    """Say whether packages are installed in a folder: by venv, conda or `pip install --target`."""
    return folder.is_dir() and any(any(folder.glob(mark)) for mark in ENVIRONMENT_MARKS)
