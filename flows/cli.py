"""The `tt-sceneseg` command. Imports are late, so that each subcommand pays only for what it uses."""

import signal
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from flows import terminal
from tt_sceneseg.errors import InputError

app = typer.Typer(
    help="Prove every night that fused Tenstorrent kernels for SceneSeg are right, and faster than the stock ops.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

RESULTS = Path("data/results")
Backend = Annotated[
    Literal["auto", "card", "sim", "cpu"], Option(help="auto takes the first present of card, sim, cpu.")
]
Device = Annotated[int, Option(metavar="N", help="Which card, as in /dev/tenstorrent/N.")]
Weights = Annotated[str, Option(metavar="auto|hub|seeded|PATH", help="An ONNX or .pth file; seeded is the stand-in.")]
Results = Annotated[Path, Option(metavar="DIR", help="The results folder.")]
Reason = Annotated[str, Option(help="Why; kept with the decision.")]
Only = Annotated[str | None, Option(help="Only the changes with this value.")]


@contextmanager
def _one_line_errors(when_interrupted: int = 3) -> Iterator[None]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
    try:
        yield
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(2) from None
    except typer.Exit:
        raise
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt) or type(error).__name__ == "TerminationSignal":  # Prefect's SIGTERM
            print("Stopped.", file=sys.stderr)
            raise typer.Exit(when_interrupted) from None
        traceback.print_exc()
        raise typer.Exit(3) from None  # Python's own 1 would say that a check failed


@app.command()
def run(
    backend: Backend = "auto",
    device: Device = 0,
    probe: Annotated[
        list[str] | None, Option(metavar="NAME_OR_FILE", help="A built-in probe or a .py file. Repeats.")
    ] = None,
    case: Annotated[list[str] | None, Option(metavar="ID", help="A case id, its start, or a pattern. Repeats.")] = None,
    smallest: Annotated[bool, Option("--smallest", help="Only each probe's smallest cases.")] = False,
    weights: Weights = "auto",
    samples: Annotated[list[str] | None, Option(metavar="FILE_OR_FOLDER", help="Images. Repeats.")] = None,
    channel_order: Annotated[Literal["bgr", "rgb"], Option(help="bgr as Autoware's node, rgb as in training.")] = "bgr",
    results: Results = RESULTS,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="For each request to the worker.")] = None,
    retries: Annotated[int, Option(metavar="N", help="After a hang or a crash; never after a wrong result.")] = 1,
    seed: Annotated[int, Option(metavar="N", help="Of all random inputs.")] = 0,
    fail_on_regression: Annotated[bool, Option("--fail-on-regression", help="Exit 1 if anything is worse.")] = False,
    scan: Annotated[int, Option(metavar="N", help="Also try each graph rewrite on N random examples.")] = 0,
) -> None:
    """The nightly flow, once. Exit status: 0 all passed, 1 a check failed, 2 bad input, 3 not all measured."""
    parameters = dict(locals()) | {
        "results": str(results),
        "probe": probe or [],
        "case": case or [],
        "samples": samples or [],
    }
    with _one_line_errors():
        from flows.once import run_once

        raise typer.Exit(run_once(parameters))


@app.command()
def serve(
    port: Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1.")] = 4200,
    backend: Backend = "auto",
    device: Device = 0,
    weights: Weights = "auto",
    results: Results = RESULTS,
    cron: Annotated[str | None, Option(help="The nightly schedule, in UTC. 02:00 if not given.")] = None,
) -> None:
    """Prefect server, work pool, deployments and worker on this machine."""
    with _one_line_errors(when_interrupted=0):
        from flows.serve import serve

        serve(port, backend, device, weights, results, cron)


@app.command()
def changes(results: Results = RESULTS) -> None:
    """What is different from before, since when, and what else changed that night."""
    with _one_line_errors():
        from tt_sceneseg.results.changes import NEEDED, find_changes
        from tt_sceneseg.results.store import load

        history = load(results, columns=NEEDED)
        if history.empty:
            raise InputError(f"{results} holds no runs yet")
        terminal.show_changes(find_changes(history))


@app.command()
def report(
    results: Results = RESULTS,
    run: Annotated[str | None, Option(metavar="RUN_ID", help="The latest if not given.")] = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="report.html in the results folder if not given.")
    ] = None,
) -> None:
    """One self-contained HTML page."""
    with _one_line_errors():
        from tt_sceneseg.results.report import write_report
        from tt_sceneseg.results.review import Review

        terminal.show(str(write_report(Review.of(results, run), (output or results / "report.html").absolute())))


@app.command()
def accept(
    run_id: Annotated[str | None, Argument(help="Only the changes that began with this run.")] = None,
    probe: Only = None,
    case: Only = None,
    variant: Only = None,
    metric: Only = None,
    everything: Annotated[bool, Option("--all", help="Every listed change.")] = False,
    reason: Reason = "",
    results: Results = RESULTS,
) -> None:
    """Accept listed changes as the new baseline."""
    with _one_line_errors():
        from tt_sceneseg.results import review, wording

        wanted = {"first_run": run_id, "probe": probe, "case": case, "variant": variant, "metric": metric}
        if not (everything or any(wanted.values())):
            raise InputError("say which changes: a run id, --probe, --case, --variant, --metric or --all")
        if (accepted := review.accept(results, reason, **wanted)).empty:
            raise InputError("no listed change matches; `tt-sceneseg changes` shows them")
        terminal.show("Accepted:")
        terminal.show_table(*wording.changes_table(accepted))


@app.command()
def exclude(
    run_id: Annotated[str, Argument(help="The run to leave out.")],
    undo: Annotated[bool, Option("--undo", help="Take it back in.")] = False,
    reason: Reason = "",
    results: Results = RESULTS,
) -> None:
    """Leave a run out of the analysis. Its files stay."""
    with _one_line_errors():
        from tt_sceneseg.results import review

        review.exclude(results, run_id, reason, undo)
        terminal.show(f"Run {run_id} is {'back in' if undo else 'left out of'} the analysis.")


@app.command()
def doctor() -> None:
    """What is installed, what is missing, and how to get it."""
    with _one_line_errors():
        from flows.doctor import doctor

        raise typer.Exit(doctor())


@app.command()
def selftest(backend: Backend = "auto", device: Device = 0, weights: Weights = "seeded") -> None:
    """Run deliberately wrong kernels, and show which check caught each. Exits 1 if one got through."""
    with _one_line_errors():
        from tt_sceneseg.selftest.runner import HEADINGS, selftest

        rows = selftest(backend, device, weights, terminal.show)
        terminal.show_table(HEADINGS, rows)
        missed = sum("MISSED" in row for row in rows)
        terminal.show(f"Caught {len(rows) - missed} of {len(rows)} wrong kernels.", "bold")
        raise typer.Exit(1 if missed else 0)
