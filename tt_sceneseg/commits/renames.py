"""Follows a probe file to the name that it has at another commit."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tt_sceneseg.commits.trees import Tree, Trees
from tt_sceneseg.system.git import Repository

ONLY_RENAMES = ("-z", "--find-renames", "--diff-filter=R", "--name-status")


def following_renames(trees: Trees, tree: Tree, *others: Tree) -> Tree:
    """Give `tree` with its own names for the chosen probe files that it lacks and one of the `others` has."""
    root = trees.repository.root
    chosen = {probe: trees.path_of(probe) for probe in trees.options.probe if probe.endswith(".py")}
    renamed = {}
    for probe, path in chosen.items():
        other = next((other for other in others if (other.folder / path).is_file()), None)
        if (tree.folder / path).is_file() or other is None:
            continue
        names = _other_names(path, list(_renames(trees.repository, tree, other)))
        name = next((name for name in names if (tree.folder / name).is_file()), None)
        if name and name not in chosen.values():
            renamed[probe] = str(root / name)
    return replace(tree, renamed=renamed)


def _renames(repository: Repository, one: Tree, other: Tree) -> Iterator[set[Path]]:
    """Give both names of each Python file that git sees renamed between two trees, at once or commit by commit."""
    commits = [tree.commit for tree in (one, other) if tree.commit]
    between = f"{one.commit or 'HEAD'}...{other.commit or 'HEAD'}"
    fields = repository.fields("diff", *ONLY_RENAMES, *commits, "--", "*.py")
    fields += repository.fields("log", "--format=", "--no-show-signature", *ONLY_RENAMES, between, "--", "*.py")
    for start in range(0, len(fields), 3):
        _similarity, old, new = fields[start : start + 3]
        yield {Path(old), Path(new)}


def _other_names(path: Path, renames: list[set[Path]]) -> list[Path]:
    """List the names that a chain of renames leads to, the nearest first."""
    names = [path]
    for name in names:  # which grows as we go
        for pair in renames:
            if name in pair:
                names += pair.difference(names)
    return names[1:]
