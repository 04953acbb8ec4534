"""The commands that take whole frames through the model: `profile` and `segment`."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pandas as pd

from flows import terminal
from tt_sceneseg.contract.case import Context
from tt_sceneseg.errors import InputError
from tt_sceneseg.execution.messages import Fault
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.plan import checked_weights
from tt_sceneseg.harness.supervisor import Supervisor
from tt_sceneseg.host.masks import Masks
from tt_sceneseg.host.preprocess import prepared
from tt_sceneseg.reference.assets import STAND_IN_NOTICE
from tt_sceneseg.results import profile
from tt_sceneseg.target import choose_target


@contextmanager
def _supervised(options: Options, command: str) -> Iterator[Supervisor]:
    target, weights = choose_target(options.backend, options.device), checked_weights(options.weights)
    if not target.has_traces or (command == "profile" and not target.on_device):
        how = "`tt-sceneseg doctor` says how to get them"
        raise InputError(
            f"{command} needs {'cpu, or ' * (command == 'segment')}ttnn, and a card or ttsim in fast dispatch; {how}"
        )
    if command == "segment":
        terminal.show(f"Backend {target.name}." + " A frame takes hours on a simulator." * target.simulated)
        terminal.show(STAND_IN_NOTICE if weights.source == "seeded" else f"Using the weights in {weights.path}.")
    context = Context(target.name, 0, options.channel_order, weights.path, ())
    with (
        tempfile.TemporaryDirectory() as folder,
        Supervisor(target, context, Path(folder), options.timeout, terminal.show) as supervisor,
    ):
        yield supervisor


def show_profile(options: Options, output: Path | None) -> None:
    with _supervised(options, "profile") as supervisor:
        if isinstance(found := supervisor.call("profile"), Fault):
            raise InputError(f"the frame could not be profiled: {found}")
    programs = pd.DataFrame(found)
    terminal.show_table(*profile.programs_table(programs))
    terminal.show_table(*profile.blocks_table(programs))
    terminal.show(profile.summary(programs))
    if output:
        profile.save(programs, output.expanduser().absolute())
    terminal.show("Most worth doing next, by the estimate:", "bold")
    for number, line in enumerate(profile.next_steps(programs), 1):
        terminal.show(f"{number}. {line}")


def segment(source: Path, output: Path, options: Options) -> int:
    """Returns the exit status."""
    with closing(Masks(source, output)) as masks, _supervised(options, "segment") as supervisor:
        for name, frame in masks.frames():
            classes = supervisor.call("segment", prepared(frame, options.channel_order).pixels)
            if isinstance(classes, Fault):
                terminal.complain(f"{name}: {classes.kind.value}: {classes}")
                return 3
            terminal.show(str(masks.write(name, frame, classes)))
    return 0
