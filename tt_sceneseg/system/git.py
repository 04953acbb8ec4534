"""What we ask of git. Nothing here changes a working tree, an index or a ref."""

import os
import re
import subprocess
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tt_sceneseg.system.errors import InputError

GIT_S = 600
DETACHED = "(detached)"
CODE = ("*.py", "*.cpp", "*.h", "*.hpp")
OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
NO_TRACE = ("--no-tags", "--refmap=", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules")


class GitError(InputError):
    """git refused, or is not installed."""


class Fetched(NamedTuple):
    commit: str
    branch: str


@dataclass(frozen=True)
class Repository:
    root: Path

    @staticmethod
    def holding(folder: Path) -> "Repository":
        try:
            return Repository(Path(Repository(folder).git("rev-parse", "--show-toplevel")))
        except GitError as error:
            raise GitError(f"{folder} is not in a git repository: {error}") from None

    def git(self, *words: str, **variables: str) -> str:
        env = {name: value for name, value in os.environ.items() if name not in OF_A_HOOK}
        try:
            done = subprocess.run(
                ["git", "--no-optional-locks", "-C", str(self.root), *words],
                env=env | {"GIT_TERMINAL_PROMPT": "0"} | variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=GIT_S,
                check=False,
            )
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            raise GitError(f"git cannot be run: {error}") from None
        if done.returncode:
            raise GitError(done.stderr.strip().partition("\n")[0].removeprefix("fatal: "))
        return done.stdout.rstrip("\n")

    def answer(self, *words: str) -> str | None:
        try:
            return self.git(*words)
        except GitError:
            return None

    def tracks(self, path: Path) -> bool:
        return bool(self.answer("--literal-pathspecs", "ls-files", "--", str(path)))

    def branch(self) -> str:
        return self.answer("branch", "--show-current") or DETACHED

    def is_dirty(self, folder: Path) -> bool:
        """A tracked file is changed, or there is new code in `folder`. Other untracked files do not count."""
        changed = self.git("status", "--porcelain", "--untracked-files=no")
        return bool(changed or Repository(folder).git("ls-files", "--others", "--exclude-standard", "--", *CODE))

    def find(self, ref: str) -> str | None:
        found = None if ref.startswith(("-", "^")) else self.answer("rev-parse", "--verify", "--quiet", ref)
        return found and self.answer("rev-parse", "--verify", "--quiet", f"{found}^{{commit}}")

    def resolve(self, ref: str) -> str:
        if commit := self.find(ref):
            return commit
        raise InputError(f"unknown ref {ref!r} in {self.root}")

    def title(self, commit: str) -> str:
        return self.git("log", "-1", "--no-show-signature", "--format=%s", commit, "--")

    def parents(self, commit: str) -> list[str]:
        return self.git("rev-parse", f"{commit}^@").split()

    def descends(self, commit: str, ancestor: str) -> bool:
        return self.answer("merge-base", "--is-ancestor", ancestor, commit) is not None

    def between(self, good: Collection[str], bad: str) -> list[str]:
        """The commits that may be the first bad one. Those that halve them best come first."""
        lines = self.git("rev-list", "--bisect-all", bad, "--not", *good, "--").splitlines()
        return [line.split()[0] for line in lines]

    def export(self, commit: str, folder: Path) -> None:
        """The commit's files, through an index of their own. A worktree would leave an entry in .git if we died."""
        folder.mkdir(parents=True)
        plain = ("core.sparseCheckout", "core.splitIndex", "core.fsmonitor", "submodule.recurse")
        settings = [word for name in plain for word in ("-c", f"{name}=false")]
        words = (*settings, f"--work-tree={folder}", "read-tree", "--reset", "-u", commit)
        self.git(*words, GIT_INDEX_FILE=f"{folder}.index")

    def fetch(self, ref: str) -> Fetched:
        """Where the remote has `ref` now, or else what it means here. Only objects are fetched."""
        local, full_name = self.find(ref), None
        if local:
            full_name = self.answer("rev-parse", "--symbolic-full-name", ref) if ref != "HEAD" else None
        is_branch = bool(full_name and full_name.startswith(("refs/heads/", "refs/remotes/")))
        remote, name = self._remote_of(full_name or ref)
        if remote and (is_branch or not local) and (found := self._from_remote(remote, name)):
            if local and ref == name and not self.descends(found.commit, local):
                warnings.warn(f"testing {remote}/{name}, which lacks commits of the local {name}", stacklevel=1)
            return found
        if full_name and full_name.startswith("refs/remotes/"):
            raise InputError(f"unknown ref {ref!r}: {remote} no longer has {name}")
        return Fetched(self.resolve(ref), name if is_branch else self.branch() if ref == "HEAD" else DETACHED)

    def _remote_of(self, ref: str) -> tuple[str | None, str]:
        remotes = self.git("remote").splitlines()
        for remote in remotes:
            if (short := ref.removeprefix("refs/remotes/")).startswith(f"{remote}/"):
                return remote, short.removeprefix(f"{remote}/")
        name = ref.removeprefix("refs/heads/")
        preferred = (self.answer("config", "--get", f"branch.{name}.remote"), "origin", *remotes)
        return next((remote for remote in preferred if remote in remotes), None), name

    def _from_remote(self, remote: str, name: str) -> Fetched | None:
        if re.fullmatch(r"[0-9a-f]{40}", name):
            self.answer("fetch", *NO_TRACE, "--", remote, name)
            return None
        if name.startswith("-") or not name.isprintable():
            return None
        wanted = {f"refs/heads/{name}": name, f"refs/tags/{name}": DETACHED, name: name}
        try:
            listed = dict(line.split("\t")[::-1] for line in self.git("ls-remote", "--", remote, *wanted).splitlines())
            if full_name := next((each for each in wanted if each in listed), None):
                self.git("fetch", *NO_TRACE, "--", remote, full_name)
                return Fetched(self.resolve(listed[full_name]), wanted[full_name])
        except GitError as error:  # an old commit must not pass for the newest
            raise InputError(f"cannot fetch {name!r} from {remote}: {error}") from None
        return None
