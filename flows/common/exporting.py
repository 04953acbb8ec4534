"""Keeps the files of `--junit` and `--markdown` true, however a command or a flow ends."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tt_sceneseg.results.render.exports import Exports


def exporting(given: Mapping[str, Any], *verdicts: type[BaseException]) -> AbstractContextManager[None]:
    """Make those files say "did not finish" until the block writes its result.

    `given` has the flags or parameters before they are checked, since a bad one must not leave an earlier pass either.
    `verdicts` are the exceptions by which the block gives its exit status after it has written the files.
    """
    exports = named_in(given)
    return exports.guarded(*verdicts) if exports else nullcontext()


def named_in(given: Mapping[str, Any]) -> "Exports | None":
    """Give the files that these flags or parameters name, if they name any."""
    paths = {name: given[name] for name in ("junit", "markdown") if isinstance(given.get(name), str)}
    if not paths:
        return None
    from tt_sceneseg.results.render.exports import Exports  # late, since it brings pandas

    return Exports(paths.get("junit"), paths.get("markdown"))
