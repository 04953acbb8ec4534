"""The questions that we ask of git. Nothing here changes a working tree, an index or a ref."""

import os
import re
import subprocess
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tt_sceneseg.system.errors import InputError

TIMEOUT_S = 600
DETACHED = "(detached)"  # stands for the branch of a commit that was not named by one
CODE_PATTERNS = ("*.py", "*.cpp", "*.h", "*.hpp")
BRANCHES = "refs/heads/"
REMOTE_BRANCHES = "refs/remotes/"
TAGS = "refs/tags/"
FULL_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
NAME_IN_A_REF = re.compile(r"(?:(?!@\{)[^~^:])*")  # `main` in `main~2`, `main^` and `main@{1}`
# git sets these for its hooks. They would make every command work on the hook's repository.
HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
ONLY_OBJECTS = ("--no-tags", "--refmap=", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules")
SHALLOW = "this clone is shallow, and `git fetch --unshallow` gets the rest of its history"


class GitError(InputError):
    """git refused, or is not installed."""


class Fetched(NamedTuple):
    """What a ref stands for."""

    commit: str
    branch: str


@dataclass(frozen=True)
class Repository:
    """A git repository, known by the top folder of its working tree."""

    root: Path
    git_folder: Path | None = None  # for a submodule that is not checked out, whose `root` does not lead git to it

    @staticmethod
    def holding(folder: Path) -> "Repository":
        """Find the innermost repository that a folder is in."""
        try:
            root = Repository(folder).git("rev-parse", "--show-toplevel")
        except GitError as error:
            raise GitError(f"{folder} is not in a git repository: {error}") from None
        return Repository(Path(root))

    def git(self, *words: str, **variables: str) -> str:
        """Run git with these further environment variables, and return its output."""
        environment = {name: value for name, value in os.environ.items() if name not in HOOK_VARIABLES}
        environment["GIT_TERMINAL_PROMPT"] = "0"
        if self.git_folder:
            environment |= {"GIT_DIR": str(self.git_folder), "GIT_WORK_TREE": str(self.root)}
        try:
            process = subprocess.run(
                ["git", "--no-optional-locks", "-C", str(self.root), *words],
                env=environment | variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="surrogateescape",
                timeout=TIMEOUT_S,
                check=False,
            )
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            raise GitError(f"git cannot be run: {error}") from None
        if process.returncode:
            first_line = process.stderr.strip().partition("\n")[0]
            raise GitError(_readable(first_line).removeprefix("fatal: "))
        return process.stdout.rstrip("\n")

    def answer(self, *words: str) -> str | None:
        """Run git and return its output, or None if it fails."""
        try:
            return self.git(*words)
        except GitError:
            return None

    def fields(self, *words: str) -> list[str]:
        """Run a git command that was given `-z`, and split its output."""
        return [field for field in self.git(*words).split("\0") if field]

    # The working tree

    def tracks(self, path: Path) -> bool:
        return bool(self.answer("--literal-pathspecs", "ls-files", "--", str(path)))

    def branch(self) -> str:
        return _readable(self.answer("branch", "--show-current") or DETACHED)

    def is_dirty(self, folder: Path) -> bool:
        """Say whether a tracked file is changed, or `folder` has new code. Other untracked files do not count."""
        if self.git("status", "--porcelain", "--untracked-files=no"):
            return True
        return bool(Repository(folder).git("ls-files", "--others", "--exclude-standard", "--", *CODE_PATTERNS))

    def superproject(self) -> "Repository | None":
        """Find the repository that has this one as a submodule."""
        root = self.answer("rev-parse", "--show-superproject-working-tree")
        return Repository(Path(root)) if root else None

    # The history

    def title(self, commit: str) -> str:
        return _readable(self.git("log", "-1", "--no-show-signature", "--format=%s", commit, "--"))

    def parents(self, commit: str) -> list[str]:
        return self.git("rev-parse", f"{commit}^@").split()

    def descends(self, commit: str, ancestor: str) -> bool:
        return self.answer("merge-base", "--is-ancestor", ancestor, commit) is not None

    def fork_point(self, one: str, other: str) -> str | None:
        """Find the newest commit that is in the history of both."""
        return self.answer("merge-base", one, other)

    def is_shallow(self) -> bool:
        return self.git("rev-parse", "--is-shallow-repository") == "true"

    def line(self, ancestor: str, commit: str) -> list[str]:
        """List the commits that lead from `ancestor` to `commit`, both included.

        The line goes by first parents, except at a merge whose first parent does not descend from `ancestor`.
        """
        listing = self.git("rev-list", "--ancestry-path", "--parents", f"{ancestor}..{commit}", "--")
        parents_of = {child: parents for child, *parents in map(str.split, listing.splitlines())}
        line = [commit]
        while line[-1] != ancestor:
            line.append(next(parent for parent in parents_of[line[-1]] if parent in parents_of or parent == ancestor))
        return line[::-1]

    # Refs

    def find(self, ref: str) -> str | None:
        """Find the commit that a ref names here, as git itself would."""
        if ref.startswith(("-", "^")):
            return None
        named = self.answer("rev-parse", "--verify", "--quiet", ref)
        return named and self.answer("rev-parse", "--verify", "--quiet", f"{named}^{{commit}}")

    def resolve(self, ref: str) -> str:
        """Find the commit that a user's ref names here. A branch goes before a tag of the same name."""
        commit = self.find(self._preferring_branches(ref))
        if commit:
            return commit
        hint = f": {SHALLOW}" if self.is_shallow() else ""
        raise InputError(f"unknown ref {ref!r} in {self.root}{hint}")

    def fetch(self, ref: str) -> Fetched:
        """Find where the remote has `ref` now, or else what it means here. Only objects are fetched."""
        if ref == "HEAD":
            return Fetched(self.resolve(ref), self.branch())
        if FULL_HASH.fullmatch(ref):
            self.fetch_commit(ref)
            return Fetched(self.resolve(ref), DETACHED)
        full_name = self._full_name(ref)
        if self.find(ref) and not full_name:  # such as `main~2`, or the start of a hash
            return Fetched(self.resolve(ref), DETACHED)
        # A bare name that is only a tag here may still be a branch on the remote.
        is_bare_tag = full_name == TAGS + ref
        remote, name = self._remote_and_name(ref if is_bare_tag or not full_name else full_name)
        if remote:
            fetched = self._fetch_from(remote, name, full_name)
            if fetched:
                return fetched
        is_branch = full_name.startswith((BRANCHES, REMOTE_BRANCHES))
        return Fetched(self.resolve(ref), name if is_branch else DETACHED)

    def fetch_commit(self, commit: str) -> bool:
        """Get a commit by its full hash, unless it is here already. Returns whether it is here now."""
        for remote in self._remotes():
            if self.find(commit):
                break
            self.answer("fetch", *ONLY_OBJECTS, "--", remote, commit)
        return bool(self.find(commit))

    def _has(self, full_name: str) -> bool:
        return self.answer("show-ref", "--verify", "--quiet", full_name) is not None

    def _preferring_branches(self, ref: str) -> str:
        """Spell out a branch's name if a tag has it too. git would take the tag, which is often years older."""
        name = NAME_IN_A_REF.findall(ref)[0]
        if name == "HEAD" or not self._has(TAGS + name):
            return ref
        for prefix in (BRANCHES, REMOTE_BRANCHES):
            if self._has(prefix + name):
                _warn_of_tag(name)
                return prefix + ref
        return ref

    def _full_name(self, ref: str) -> str:
        """Give the name under `refs/` that a ref stands for, or "" if there is none."""
        if not self.find(ref):
            return ""
        full_name = self.answer("rev-parse", "--symbolic-full-name", self._preferring_branches(ref)) or ""
        return full_name if full_name.startswith("refs/") else ""

    def _remotes(self) -> list[str]:
        return self.git("remote").splitlines()

    def _remote_and_name(self, ref: str) -> tuple[str | None, str]:
        """Say which remote to ask for a ref, and by which name."""
        remotes = self._remotes()
        short_name = ref.removeprefix(REMOTE_BRANCHES)
        for remote in remotes:
            if short_name.startswith(f"{remote}/"):
                return remote, short_name.removeprefix(f"{remote}/")
        name = ref.removeprefix(BRANCHES)
        preferred = (self.answer("config", "--get", f"branch.{name}.remote"), "origin", *remotes)
        return next((remote for remote in preferred if remote in remotes), None), name

    def _fetch_from(self, remote: str, name: str, local_name: str) -> Fetched | None:
        """Fetch the remote's branch or tag `name`. None means that what we have under `local_name` is to be used."""
        if name.startswith("-") or not name.isprintable():
            return None
        upstream = self.answer("config", "--get", f"branch.{name}.merge")
        was_on_remote = upstream == BRANCHES + name or self._has(f"{REMOTE_BRANCHES}{remote}/{name}")
        is_local_tag = local_name.startswith(TAGS)
        try:
            listed = self._listed(remote, BRANCHES + name, TAGS + name, name, upstream or name)
        except GitError as error:
            if is_local_tag and not was_on_remote:  # a tag does not move, so it can be tested offline
                warnings.warn(f"testing the local tag {name}, since {remote} cannot be asked: {error}", stacklevel=1)
                return None
            raise _fetch_failed(name, remote, error) from None

        if BRANCHES + name in listed:
            commit = self._fetch_listed(remote, BRANCHES + name, listed)
            if is_local_tag or TAGS + name in listed:
                _warn_of_tag(name)
            if local_name == BRANCHES + name and not self.descends(commit, local_name):
                warnings.warn(f"testing {remote}/{name}, which lacks commits of the local {name}", stacklevel=1)
            return Fetched(commit, name)
        if was_on_remote or (upstream and upstream not in listed):
            gone = upstream.removeprefix(BRANCHES) if upstream and not was_on_remote else name
            raise InputError(f"unknown ref {name!r}: {remote} no longer has {gone}; name a commit to test what is left")
        if local_name.startswith(BRANCHES):
            warnings.warn(f"testing the local branch {name}, since {remote} has none of that name", stacklevel=1)
            return None
        for full_name in (TAGS + name, name):
            if full_name in listed:
                is_tag = full_name.startswith(TAGS)
                return Fetched(self._fetch_listed(remote, full_name, listed), DETACHED if is_tag else name)
        return None

    def _listed(self, remote: str, *names: str) -> dict[str, str]:
        """Ask the remote which of these refs it has. Gives their objects by their full names."""
        lines = self.git("ls-remote", "--", remote, *names).splitlines()
        return {full_name: named for named, full_name in (line.split("\t") for line in lines)}

    def _fetch_listed(self, remote: str, full_name: str, listed: dict[str, str]) -> str:
        try:
            self.git("fetch", *ONLY_OBJECTS, "--", remote, full_name)
        except GitError as error:
            raise _fetch_failed(full_name, remote, error) from None
        return self.resolve(listed[full_name])


def _fetch_failed(name: str, remote: str, error: GitError) -> InputError:
    """Make the error for a remote that did not answer. An old commit must not pass for the newest."""
    return InputError(f"cannot fetch {name!r} from {remote}: {error}")


def _warn_of_tag(name: str) -> None:
    warnings.warn(f"{name} is ambiguous, and is taken as the branch; the tag is tags/{name}", stacklevel=1)


def _readable(text: str) -> str:
    """Replace the bytes that are not UTF-8. File names keep theirs, but text that is shown or stored cannot."""
    return text.encode(errors="surrogateescape").decode(errors="replace")
