"""The one command to give next: it proves more than a run did, or finishes that run."""

import shlex
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tt_sceneseg.harness.options import NAMED_WEIGHTS, SELECTION, Options
from tt_sceneseg.results.analysis import verdict
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render import run_wording

# The options that make another run take the same cases and inputs, and keep its results in the same place.
CARRIED_OVER = {*SELECTION, "seed", "scan", "failed_in", "ref", "results"}


class NextCommand(NamedTuple):
    """A command, and the words that lead to it."""

    purpose: str
    command: str


def after(review: Review, options: Options, history: bool) -> NextCommand:
    """Choose the command to follow a `run`, or to follow a `check` if there is no `history`."""
    not_passed = verdict.against(review.run)
    if not not_passed.empty:
        return _failed_in(review, options) if history else _reproduce(not_passed)
    if history and review.exit_status:
        return NextCommand("To see what is worse than before", _command("changes", _flags(options, {"results"})))
    return _proving_more(review.run, options, "run" if history else "check")


def to_resume(run_id: str, options: Options) -> NextCommand:
    """Give the command that finishes a run that was cut short."""
    return NextCommand("To finish this run", _command("run", ["--resume", run_id, *_flags(options, {"results"})]))


def _failed_in(review: Review, options: Options) -> NextCommand:
    flags = ["--failed-in", review.run_id, *_flags(options, {"ref", "results"})]
    return NextCommand("To run only the cases that did not pass", _command("run", flags))


def _reproduce(not_passed: pd.DataFrame) -> NextCommand:
    """A `check` leaves no run for `--failed-in` to read, so this gives the worst row's own command."""
    worst = run_wording.worst_first(not_passed).iloc[0]
    return NextCommand(f"To run only {worst.probe} {worst.case} again", worst.reproduce)


def _proving_more(run: pd.DataFrame, options: Options, verb: str) -> NextCommand:
    """Go from `cpu` to a simulator, then to a card, then to the trained weights, and at last to other inputs."""
    backend = run_wording.backend(run)
    if backend == "cpu":
        return _on_ttsim(options)
    if backend == "sim":
        purpose = "To check and time the same cases on a card"
        changed: dict[str, Any] = {}
    elif run_wording.has_stand_in_weights(run):
        purpose = "To check the same cases with the trained weights"
        changed = {"weights": "hub"}
    else:
        purpose = "To check the same cases on other random inputs"
        changed = {"seed": options.seed + 1}
    on_card = options.model_copy(update={"backend": "card", **changed})
    return NextCommand(purpose, _command(verb, _flags(on_card, CARRIED_OVER)))


def _on_ttsim(options: Options) -> NextCommand:
    """`make` is started in the checkout, which may not be the working directory, so paths are made absolute."""
    changed: dict[str, Any] = {
        "backend": "auto",  # which leaves the flag out
        "probe": [_absolute(probe) if probe.endswith(".py") else probe for probe in options.probe],
        "samples": [_absolute(sample) for sample in options.samples],
    }
    if options.weights not in NAMED_WEIGHTS:
        changed["weights"] = _absolute(options.weights)
    if options.results != Options().results:
        changed["results"] = str(options.root)
    flags = shlex.join(_flags(options.model_copy(update=changed), CARRIED_OVER))
    if not flags:
        return NextCommand("To run the C++ of a few small cases on the simulator ttsim", "make run SIM=1")
    for_make = shlex.quote(flags.replace("$", "$$"))
    return NextCommand("To run the C++ of the same cases on the simulator ttsim", f"make run SIM=1 ARGS={for_make}")


def _flags(options: Options, names: set[str]) -> list[str]:
    """Write these options as flags, but for those that have their default value."""
    words = []
    for name, value in options.model_dump(include=names, exclude_defaults=True).items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            words.append(flag)
        elif isinstance(value, list):
            for item in value:
                words += [flag, item]
        else:
            words += [flag, str(value)]
    return words


def _command(verb: str, flags: list[str]) -> str:
    return shlex.join(["tt-sceneseg", verb, *flags])


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())
