"""The commands that take whole frames through the model: `profile`, `segment` and `tune`."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pandas as pd

from flows.common import terminal
from tt_sceneseg.contract.context import FoundWeights
from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.supervisor import Supervisor
from tt_sceneseg.harness.supplies import Supplies
from tt_sceneseg.host.masks import Masks
from tt_sceneseg.host.preprocess import prepared
from tt_sceneseg.host.samples import load_samples
from tt_sceneseg.probes.supplier import SCENESEG, checked_weights
from tt_sceneseg.reference.assets import STAND_IN_NOTICE
from tt_sceneseg.reference.weights import load_weights
from tt_sceneseg.results.render import profile
from tt_sceneseg.runtime import tuning
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.tt.precision_plan import PRESETS, load_plan, save_plan
from tt_sceneseg.worker.messages import Fault


@contextmanager
def _supervised(options: Options, command: str) -> Iterator[Supervisor]:
    target = choose_target(options.backend, options.device)
    supplies = Supplies(SCENESEG, target.name, options)
    weights = supplies.get("weights")
    if not target.has_traces or (command == "profile" and not target.on_device):
        how = "`tt-sceneseg doctor` says how to get them"
        raise InputError(
            f"{command} needs {'cpu, or ' * (command == 'segment')}ttnn, and a card or ttsim in fast dispatch; {how}"
        )
    if command == "segment":
        terminal.show(f"Backend {target.name}." + " A frame takes hours on a simulator." * target.simulated)
        _say_which(weights)
    with (
        tempfile.TemporaryDirectory() as folder,
        Supervisor(target, supplies, Path(folder), options.timeout, terminal.show) as supervisor,
    ):
        yield supervisor


def _checked_preset(preset: str) -> str:
    """As a worker finds it, from a folder of its own."""
    load_plan(preset)
    return preset if preset in PRESETS else str(Path(preset).expanduser().absolute())


def _say_which(weights: FoundWeights) -> None:
    terminal.show(STAND_IN_NOTICE if weights.source == "seeded" else f"Using the weights in {weights.path}.")


def show_profile(options: Options, preset: str, output: Path | None) -> None:
    preset, output = _checked_preset(preset), output and files.writable(output)
    with _supervised(options, "profile") as supervisor:
        if isinstance(found := supervisor.call("tt_sceneseg.runtime.profile:of_frame", preset), Fault):
            raise InputError(f"the frame could not be profiled: {found}")
    programs = pd.DataFrame(found)
    terminal.show_table(*profile.programs_table(programs))
    terminal.show_table(*profile.blocks_table(programs))
    terminal.show(profile.summary(programs))
    if output:
        profile.save(programs, output)
    terminal.show("Most worth doing next, by the estimate:", "bold")
    for number, line in enumerate(profile.next_steps(programs), 1):
        terminal.show(f"{number}. {line}")


def segment(source: Path, output: Path, options: Options, preset: str) -> int:
    """Returns the exit status."""
    preset = _checked_preset(preset)
    with closing(Masks(source, output)) as masks, _supervised(options, "segment") as supervisor:
        for name, frame in masks.frames():
            classes = supervisor.call(
                "tt_sceneseg.runtime.segmenting:classes_of", prepared(frame, options.channel_order).pixels, preset
            )
            if isinstance(classes, Fault):
                terminal.complain(f"{name}: {classes.kind.value}: {classes}")
                return 3
            terminal.show(str(masks.write(name, frame, classes)))
    return 0


def tune(options: Options, budget: float, output: Path) -> None:
    if not 0 < budget < 1:
        raise InputError(f"the budget is a share of the pixels between 0 and 1, such as 0.02 for 2%, not {budget}")
    output = files.writable(output)
    images = [sample.image for sample in load_samples(options.samples, options.channel_order)]
    _say_which(weights := checked_weights(options.weights))
    found = tuning.search(load_weights(weights.path), images, budget, terminal.show)
    save_plan(found.plan, output)
    terminal.show(f"By the emulation, the plan in {output} changes {found.changed:.2%} of the pixels.", "bold")
