"""The flow that a card's Prefect worker runs for its part of a split night."""

from pathlib import Path
from typing import Annotated

from prefect import flow
from pydantic import Field

from flows.common import terminal
from flows.common.endings import logged, plainly
from tasks import device, results
from tt_sceneseg.harness.agenda import prepare
from tt_sceneseg.harness.runner import Hooks, run_share
from tt_sceneseg.harness.share import Share
from tt_sceneseg.probes.supplier import SCENESEG

NOT_FOR_A_SHARE = {"devices": "", "resume": None, "failed_in": None, "junit": None, "markdown": None}


@flow(name="tt-sceneseg-share", persist_result=False)
@plainly
def share(folder: Annotated[str, Field(description="Where the run has described this share.")]) -> None:
    """One card's part of a night. A run with `devices` starts these; they are not for starting by hand."""
    its = Share.load(Path(folder))
    agenda = prepare(its.options.model_copy(update={"device": its.device, **NOT_FOR_A_SHARE}), SCENESEG)
    run_share(agenda, its, Hooks(logged(terminal.show), attempt=device.attempt, finish=results.finish))
