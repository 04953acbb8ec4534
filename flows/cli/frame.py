"""The commands `profile` and `tune`, and what `segment` shares with them."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from flows.common import terminal
from tt_sceneseg.hardware.target import Target, choose_target
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.supervisor import Supervisor
from tt_sceneseg.harness.supplies import Supplies
from tt_sceneseg.host.samples import load_samples
from tt_sceneseg.probes.supplier import SCENESEG, checked_weights, which_weights
from tt_sceneseg.reference.weights import load_weights
from tt_sceneseg.results.render import profile
from tt_sceneseg.runtime import tuning
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.tt import weight_rounding
from tt_sceneseg.tt.precision_plan import PRESETS, load_plan, load_preset, save_plan
from tt_sceneseg.worker.messages import Fault

# The functions that a worker is asked to call.
PROFILE_A_FRAME = "tt_sceneseg.runtime.profile:of_frame"
SEGMENT_A_FRAME = "tt_sceneseg.runtime.segmenting:classes_of"

USUAL_BUDGET = 0.02  # of the pixels
A_FULL_DEVICE = "ttnn, and a card or ttsim in fast dispatch; `tt-sceneseg doctor` says how to get them"


def show_profile(options: Options, preset: str, output: Path | None, timeline: Path | None = None) -> None:
    """Show the frame's programs and blocks, and what is most worth doing next."""
    preset = checked_preset(preset)
    if output:
        output = files.writable(output)
    files.writable_folder(timeline)
    target = choose_target(options.backend, options.device)
    supplies = with_weights(target, options)
    if not (target.on_device and target.has_traces):
        raise InputError(f"profile needs {A_FULL_DEVICE}")
    for line in weight_rounding.remarks(load_weights(supplies.get("weights").path), load_preset(preset)):
        terminal.show(line)

    with supervised(target, supplies, options) as supervisor:
        answer = supervisor.call(PROFILE_A_FRAME, preset, timeline and timeline.absolute())
    if isinstance(answer, Fault):
        raise InputError(f"the frame could not be profiled: {answer}")

    programs = pd.DataFrame(answer)
    terminal.show_table(*profile.programs_table(programs))
    terminal.show_table(*profile.blocks_table(programs))
    terminal.show(profile.summary(programs))
    if output:
        profile.save(programs, output)
    if timeline:
        terminal.show(f"The timelines of the custom programs are in {timeline}.")
    terminal.show("Most worth doing next, by the estimate:", "bold")
    for number, line in enumerate(profile.suggestions(programs), 1):
        terminal.show(f"{number}. {line}")


def tune(options: Options, changed: float | None, foreground_loss: float | None, output: Path) -> None:
    """Search for the cheapest precision plan within the budgets that are given, and save it."""
    given = {"changed": changed, "foreground_loss": foreground_loss}
    budgets = {name: budget for name, budget in given.items() if budget is not None} or {"changed": USUAL_BUDGET}
    for budget in budgets.values():
        if not 0 < budget < 1:
            raise InputError(f"a budget is a fraction between 0 and 1, such as 0.02 for 2%, not {budget}")
    output = files.writable(output)
    images = [sample.image for sample in load_samples(options.samples, options.channel_order)]
    weights = checked_weights(options.weights)
    terminal.show(which_weights(weights))
    best = tuning.search(load_weights(weights.path), images, tuning.Budget(**budgets), terminal.show)
    save_plan(best.plan, output)
    terminal.show(f"By the emulation, the plan in {output} {best}.", "bold")


def introduce(command: str, target: Target, supplies: Supplies, preset: str) -> list[str]:
    """Say what is about to compute the frames, and return those lines."""
    if not target.has_traces:
        raise InputError(f"{command} needs cpu, or {A_FULL_DEVICE}")
    warning = " A frame takes over an hour on a simulator." if target.simulated else ""
    weights = supplies.get("weights")
    lines = [f"Backend {target.name}.{warning}", which_weights(weights)]
    lines += weight_rounding.remarks(load_weights(weights.path), load_preset(preset))
    for line in lines:
        terminal.show(line)
    return lines


def checked_preset(preset: str) -> str:
    """Refuse a bad preset now. A plan file's path is made absolute, since a worker has a folder of its own."""
    load_plan(preset)
    return preset if preset in PRESETS else str(Path(preset).expanduser().absolute())


def with_weights(target: Target, options: Options) -> Supplies:
    """Find the weights now, so that a bad file is refused before the device is opened."""
    supplies = Supplies(SCENESEG, target.name, options)
    supplies.get("weights")
    return supplies


@contextmanager
def supervised(target: Target, supplies: Supplies, options: Options) -> Iterator[Supervisor]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Supervisor(target, supplies, Path(folder), options.timeout, terminal.show) as supervisor,
    ):
        yield supervisor
