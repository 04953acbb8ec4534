"""The `tt-sceneseg` command. Imports are late, so that each subcommand pays only for what it uses."""

import atexit
import gc
import os
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from flows.cli.exits import Gate, one_line_errors
from flows.common import terminal
from flows.common.exporting import exporting
from flows.common.parameters import OF_BISECT, OF_COMPARE, as_flags, only, with_patience, without
from tt_sceneseg.harness.options import ALONE, SELECTION, Options

app = typer.Typer(
    help="Prove every night that fused Tenstorrent kernels for SceneSeg are right, and faster than the stock ops.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

OBJECTS_BETWEEN_COLLECTIONS = 50_000
RESULTS = Path("data/results")
Backend = Annotated[
    Literal["auto", "card", "sim", "cpu"], Option(help="auto takes the first present of card, sim, cpu.")
]
Device = Annotated[int, Option(metavar="N", help="Which card, as in /dev/tenstorrent/N.")]
Weights = Annotated[
    str,
    Option(metavar="auto|hub|seeded|imagenet|PATH", help="An ONNX or .pth file; seeded and imagenet are stand-ins."),
]
Preset = Annotated[str, Option(metavar="accurate|fast|FILE", help="The form of the model, or a plan file.")]
Results = Annotated[Path, Option(metavar="DIR", help="The results folder.")]
Timeline = Annotated[Path | None, Option(metavar="DIR", help="Gets a file for Perfetto for each custom launch.")]
Reason = Annotated[str, Option(help="Why; kept with the decision.")]
Only = Annotated[str | None, Option(help="Only the changes with this value.")]


@app.callback()
def spare_the_processor() -> None:
    """Spare every command the needless work around its imports."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)  # Imports make many objects and no garbage.
    atexit.register(gc.freeze)  # Nothing needs to be collected at exit.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # numpy's threads would spin once it is imported.


@app.command(cls=Gate)
@as_flags(Options.model_fields)
def run(**flags: Any) -> None:
    """The nightly flow, once. Exit status: 0 all passed, 1 a check failed, 2 bad input, 3 not all measured."""
    from flows.cli import once

    steps_for_another_commit = os.environ.pop(ALONE, None)
    try:
        with one_line_errors(), exporting(flags, typer.Exit):
            if steps_for_another_commit:
                once.run_alone(Options.of(**flags), steps_for_another_commit)
                return
            raise typer.Exit(once.run_once(Options.of(**flags)))
    except typer.Exit as leaving:
        if once.ABANDONED.is_set():
            os._exit(leaving.exit_code)
        raise


@app.command(cls=Gate)
@as_flags(without("fail_on_regression", "resume", "bisect_budget", "keep_days"))
def check(
    reported: Annotated[str, Option(metavar="TEXT", help="The failure that this reproduces. It is only shown.")] = "",
    watch: Annotated[bool, Option("--watch", help="Check again at each save, until Ctrl-C.")] = False,
    timeline: Timeline = None,
    **flags: Any,
) -> None:
    """The checks of `run`, with no Prefect server and no history. With --results DIR it is kept in DIR/checks."""
    if reported:
        terminal.show(f"Reproducing: {reported}")
    if watch:
        with one_line_errors(), exporting(flags, typer.Exit):
            from flows.cli.watch import check_at_each_save

            raise typer.Exit(check_at_each_save(Options.of(**flags), timeline))

    from tt_sceneseg.harness.worker_process import head_start

    with one_line_errors(), head_start() as spare, exporting(flags, typer.Exit):
        from flows.cli.check import check

        raise typer.Exit(check(Options.of(**flags), spare, timeline))


@app.command(cls=Gate, context_settings={"allow_interspersed_args": False})
def sanitize(
    words: Annotated[list[str], Argument(metavar="-- COMMAND...", help="Such as: python my_script.py")],
    backend: Annotated[
        Literal["auto", "card", "sim"], Option(help="auto takes a card, unless TT_METAL_SIMULATOR is set.")
    ] = "auto",
    device: Device = 0,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="After which a launch counts as hung.")] = None,
    junit: Annotated[str | None, Option(metavar="FILE", help="Also write the findings as JUnit XML.")] = None,
    timeline: Timeline = None,
) -> None:
    """Run a command, and check each ttnn.generic_op that it calls. Exits 1 on a race, and else as the command does."""
    flags = {"backend": backend, "device": device, "timeout": timeout, "junit": junit}
    with one_line_errors(), exporting(flags, typer.Exit):
        from flows.cli.sanitize import sanitize

        raise typer.Exit(sanitize(words, Options.of(**flags), timeline))


@app.command("list")
@as_flags(only(*SELECTION, "results", "seed", "scan", "failed_in"))
def list_cases(**flags: Any) -> None:
    """The probes, cases and variants that a run with these flags would take."""
    with one_line_errors():
        from flows.cli import direct

        direct.list_cases(Options.of(**flags))


@app.command()
def profile(
    backend: Backend = "auto",
    device: Device = 0,
    weights: Weights = "seeded",
    preset: Preset = "accurate",
    output: Annotated[Path | None, Option(metavar="FILE.parquet", help="Also write a row for each program.")] = None,
    timeline: Timeline = None,
) -> None:
    """The full-size frame by program and by block: counted work, floor, estimate, and what to do next."""
    with one_line_errors():
        from flows.cli.frame import show_profile

        show_profile(Options.of(backend=backend, device=device, weights=weights), preset, output, timeline)


@app.command()
@as_flags(only("backend", "device", "weights", "channel_order", "timeout"))
def segment(
    source: Annotated[Path, Argument(help="An image, a folder of images, or a video.")],
    output: Annotated[Path, Option(metavar="DIR", help="Gets a class map and an overlay for each frame.")],
    preset: Preset = "accurate",
    **flags: Any,
) -> None:
    """Segment frames of your own."""
    with one_line_errors():
        from flows.cli.segment import segment

        raise typer.Exit(segment(source, output, Options.of(**flags), preset))


@app.command()
@as_flags(only("backend", "device", "weights", "channel_order", "timeout"))
def evaluate(
    images: Annotated[Path, Argument(help="An image, or a folder of images.")],
    labels: Annotated[Path, Argument(help="Their labels, by the same names: Autoware's colours, or class indices.")],
    preset: Preset = "fast",
    output: Annotated[Path, Option(metavar="FILE.html", help="Gets the worst frames.")] = Path("evaluation.html"),
    **flags: Any,
) -> None:
    """The IoU of each class as Autoware measures it, for float32 and for a preset."""
    with one_line_errors():
        from flows.cli.evaluate import evaluate

        raise typer.Exit(evaluate(images, labels, Options.of(**flags), preset, output))


@app.command()
@as_flags(only("weights", "samples", "channel_order"))
def tune(
    output: Annotated[Path, Option(metavar="FILE.json", help="Gets the plan.")],
    budget: Annotated[
        float | None,
        Option(metavar="FRACTION", help="Of the pixels that may change class; 0.02 if no budget is given."),
    ] = None,
    foreground_budget: Annotated[
        float | None, Option(metavar="FRACTION", help="Of the foreground's IoU with float32's mask, that may be lost.")
    ] = None,
    **flags: Any,
) -> None:
    """Search on the CPU for the cheapest precision plan that keeps the masks within a budget."""
    with one_line_errors():
        from flows.cli.frame import tune

        tune(Options.of(**flags), budget, foreground_budget, output)


@app.command(cls=Gate)
@as_flags(OF_COMPARE)
def compare(
    base: Annotated[str, Argument(help="A git ref, or a run id.")],
    head: Annotated[str | None, Argument(help="The same. The working tree if not given.")] = None,
    **flags: Any,
) -> None:
    """Measure two commits in turns, or set two stored runs side by side. Exits 1 if anything is worse."""
    with one_line_errors(), exporting(flags, typer.Exit):
        from flows.common import display
        from tt_sceneseg.commits.turns import compare

        options, patience = with_patience(flags)
        options.require_writable()
        comparison = compare(base, head, options, patience, terminal.show)
        display.conclude_comparison(comparison, options)
        raise typer.Exit(comparison.exit_status)


@app.command()
@as_flags(OF_BISECT)
def bisect(
    good: Annotated[str, Argument(help="A git ref, or a run id.")],
    bad: Annotated[str, Argument(help="A later one.")],
    metric: Annotated[
        Literal["status", "checks", "error", "work", "time"] | None, Option(help="Only this kind of change.")
    ] = None,
    **flags: Any,
) -> None:
    """Find the first commit at which a case became wrong, hung, slower or heavier. Exits 3 if that is in doubt."""
    with one_line_errors():
        from flows.common import display
        from tt_sceneseg.commits.bisection import bisect

        options, patience = with_patience(flags)
        culprit = bisect(good, bad, options, patience, terminal.show, metric)
        display.show_culprit(culprit)
        raise typer.Exit(culprit.exit_status)


@app.command()
@as_flags(without("failed_in", "resume", "table"))
def serve(
    port: Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1.")] = 4200,
    cron: Annotated[str | None, Option(help="The nightly schedule, in UTC. 02:00 if not given.")] = None,
    **flags: Any,
) -> None:
    """Prefect server, work pool, deployments and worker on this machine. The flags of `run` are the nightly's."""
    with one_line_errors(when_interrupted=0):
        from flows.cli.serve import serve

        serve(port, cron, Options.of(**flags))


@app.command()
def changes(results: Results = RESULTS) -> None:
    """What is different from before, since when, and what else changed that night."""
    with one_line_errors():
        from flows.cli import history

        history.show_changes(results)


@app.command()
def report(
    results: Results = RESULTS,
    run: Annotated[str | None, Option(metavar="RUN_ID", help="The latest if not given.")] = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="report.html in the results folder if not given.")
    ] = None,
) -> None:
    """One self-contained HTML page."""
    with one_line_errors():
        from flows.cli import history

        history.report(results, run, output)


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
    with one_line_errors():
        from flows.cli import history

        wanted = {"first_run": run_id, "probe": probe, "case": case, "variant": variant, "metric": metric}
        history.accept(results, wanted, everything, reason)


@app.command()
def exclude(
    run_id: Annotated[str, Argument(help="The run to leave out.")],
    undo: Annotated[bool, Option("--undo", help="Take it back in.")] = False,
    reason: Reason = "",
    results: Results = RESULTS,
) -> None:
    """Leave a run out of the analysis. Its files stay."""
    with one_line_errors():
        from flows.cli import history

        history.exclude(results, run_id, reason, undo)


@app.command()
def setup() -> None:
    """Download Tenstorrent's kernel compiler SFPI and its simulator ttsim, so that C++ can run without a card."""
    with one_line_errors():
        from tt_sceneseg.hardware import downloads

        downloads.install_sfpi(terminal.show)
        library = downloads.install_ttsim(terminal.show)
        terminal.show("`--backend sim` now uses them. For a script of your own, give ttnn this variable:")
        terminal.show(f"  export TT_METAL_SIMULATOR={shlex.quote(str(library))}", "bold")


@app.command()
def doctor(device: Device = 0) -> None:
    """What is installed, what is missing, and how to get it."""
    with one_line_errors():
        from flows.cli.doctor import doctor

        raise typer.Exit(doctor(device))


@app.command("bug-report")
def bug_report(
    run: Annotated[str | None, Option(metavar="RUN_ID", help="The latest if not given.")] = None,
    output: Annotated[Path, Option(metavar="FILE.zip")] = Path("tt-sceneseg-bug-report.zip"),
    results: Results = RESULTS,
) -> None:
    """Gather the set-up, the versions, and the rows and logs of a run and of a failed check. Nothing is sent."""
    with one_line_errors():
        from flows.cli.bug_report import gather

        gather(results.expanduser().absolute(), run, output.expanduser().absolute())


@app.command()
def selftest(backend: Backend = "auto", device: Device = 0, weights: Weights = "seeded") -> None:
    """Run deliberately wrong kernels, and show which check caught each. Exits 1 if one got through."""
    with one_line_errors():
        from tt_sceneseg.selftest.runner import MISSED, selftest

        wrong_kernels = []
        for headings, rows in selftest(backend, device, weights, terminal.show):
            terminal.show_table(headings, rows)
            wrong_kernels += rows
        missed = sum(MISSED in row for row in wrong_kernels)
        terminal.show(f"Caught {len(wrong_kernels) - missed} of {len(wrong_kernels)} wrong kernels.", "bold")
        raise typer.Exit(1 if missed else 0)
