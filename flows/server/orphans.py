"""Ends the flow runs whose processes went with a `serve`. They would stay Running for good."""

from contextlib import suppress
from typing import Any

import httpx

from flows.server import deployments, own_server
from tt_sceneseg.results.store.retention import is_going
from tt_sceneseg.results.store.schema import RUN_ID

QUEUE = "default"  # of the Prefect worker of `serve`. The cards of other hosts have their own
UNDER_WAY = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}
CRASHED = {"type": "CRASHED", "message": "It was under way when `tt-sceneseg serve` stopped."}


def close(api: httpx.Client) -> None:
    """Mark them as crashed. Call this only while `serve` has no Prefect worker."""
    with suppress(httpx.HTTPError):
        flow_runs = api.post("/flow_runs/filter", json={"flow_runs": UNDER_WAY}).raise_for_status().json()
        for flow_run in filter(_is_orphan, flow_runs):
            api.post(f"/flow_runs/{flow_run['id']}/set_state", json={"state": CRASHED, "force": True})


def _is_orphan(flow_run: dict[str, Any]) -> bool:
    if flow_run["deployment_id"]:
        return flow_run["work_pool_name"] == deployments.POOL and flow_run["work_queue_name"] == QUEUE
    # It was started by hand, and may well go on. The link to its report leads to its folder, whose lock tells.
    if not RUN_ID.fullmatch(flow_run["name"]):
        return False
    link = own_server.prefect_home() / own_server.REPORTS / f"{flow_run['name']}.html"
    return link.is_symlink() and not is_going(link.resolve().parent)
