"""What is asked of a run that the scheduler started, with nobody there to look at it."""

from datetime import timezone

from prefect.client.orchestration import get_client
from prefect.client.schemas import filters
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.types import DateTime

from tt_sceneseg.harness.options import Options
from tt_sceneseg.system.errors import InputError


def _scheduled_run() -> FlowRun | None:
    context = FlowRunContext.get()
    return context.flow_run if context and context.flow_run and context.flow_run.auto_scheduled else None


def is_scheduled() -> bool:
    """Say whether the scheduler started the flow run that is under way."""
    return bool(_scheduled_run())


def require_pinned(options: Options) -> None:
    """Refuse `auto` in a scheduled run. A lost driver or file would give a green night on the CPU or the stand-in."""
    left_open = [name for name in ("backend", "weights") if getattr(options, name) == "auto"]
    if left_open and is_scheduled():
        raise InputError(f"a scheduled run must name its {' and '.join(left_open)}, not leave it at `auto`")


def is_superseded() -> bool:
    """Say whether a later run of the same schedule is due too. After downtime, only the last night is made up."""
    run = _scheduled_run()
    if run is None or run.expected_start_time is None or run.deployment_id is None:
        return False
    due = filters.FlowRunFilterExpectedStartTime(after_=run.expected_start_time, before_=DateTime.now(timezone.utc))
    with get_client(sync_client=True) as client:
        others = client.read_flow_runs(
            deployment_filter=filters.DeploymentFilter(id=filters.DeploymentFilterId(any_=[run.deployment_id])),
            flow_run_filter=filters.FlowRunFilter(expected_start_time=due),
        )
    return any(other.auto_scheduled and other.expected_start_time != run.expected_start_time for other in others)
