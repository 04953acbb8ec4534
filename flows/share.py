"""The flow that a card's Prefect worker runs for its part of a split night."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from flows.common import terminal
from flows.common.flow import logged, our_flow
from tasks import device, results
from tt_sceneseg.harness.agenda import prepare
from tt_sceneseg.harness.runner import Hooks, run_share
from tt_sceneseg.harness.share import Share
from tt_sceneseg.probes.supplier import SCENESEG

# The options that only the run as a whole acts on, with the values that turn them off.
NOT_FOR_A_SHARE = {"devices": "", "resume": None, "failed_in": None, "junit": None, "markdown": None}


@our_flow("tt-sceneseg-share")
def share(folder: Annotated[str, Field(description="Where the run has described this share.")]) -> None:
    """One card's part of a night. A run with `devices` starts these; they are not for starting by hand."""
    this_share = Share.load(Path(str(folder)))
    options = this_share.options.model_copy(update={"device": this_share.device, **NOT_FOR_A_SHARE})
    hooks = Hooks(logged(terminal.show), attempt=device.attempt, finish=results.finish)
    run_share(prepare(options, SCENESEG), this_share, hooks)
