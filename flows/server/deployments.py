"""The deployments of `serve`.

A setting has three sources, and a later one wins: prefect.yaml with what this machine has, then what the user has saved
in the UI, then the flags of this start. To tell the user's edits from our own settings, we keep what we deployed last.
"""

import importlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import httpx
import yaml

from flows.server import own_server
from tt_sceneseg.system.errors import InputError

POOL = "tt-sceneseg"
LAST_DEPLOYED = "prefect.yaml"  # in Prefect's folder
ALWAYS_THE_USERS = ("paused", "tags", "job_variables", "work_queue_name")  # we set none of these

Parameters = Mapping[str, Any]
Described = dict[str, Any]  # a deployment as prefect.yaml has it
Saved = Mapping[str, Any]  # a deployment as the server has it; empty if it has none


def deploy(api: httpx.Client, found: Parameters, flags: Parameters, cron: str | None) -> list[str]:
    """Deploy every flow, with what was `found` on this machine. Return a line for each edit that was kept."""
    _create_pool(api)
    record = own_server.prefect_home() / LAST_DEPLOYED
    last_time = _described_in(record) if record.exists() else {}
    this_time = _described_in(_packaged())
    kept = []
    for name, ours in this_time.items():
        edits = _deploy_one(api, ours, last_time.get(name, ours), found, flags, cron)
        kept += [f"{name}: {parameter} = {json.dumps(value)}" for parameter, value in edits.items()]
    record.write_text(yaml.safe_dump({"deployments": list(this_time.values())}))
    return kept


def _create_pool(api: httpx.Client) -> None:
    if api.get(f"/work_pools/{POOL}").is_success:
        return
    from prefect.workers.process import ProcessWorker

    template = ProcessWorker.get_default_base_job_template()
    _post(api, "/work_pools/", name=POOL, type="process", base_job_template=template)


def _deploy_one(
    api: httpx.Client, ours: Described, last: Described, found: Parameters, flags: Parameters, cron: str | None
) -> Parameters:
    """Complete `ours` with this start's settings, and deploy it. Return the user's edits that were kept."""
    module, _, function = ours["entrypoint"].rpartition(".")
    flow = getattr(importlib.import_module(module), function)
    schema = flow.parameters.model_dump_for_openapi()
    defaults = {name: field.get("default") for name, field in schema["properties"].items()}

    ours["parameters"] = {name: value for name, value in {**found, **flags}.items() if name in defaults}
    for schedule in ours.get("schedules", []):
        schedule["cron"] = cron or schedule["cron"]

    reply = api.get(f"/deployments/name/{flow.name}/{ours['name']}")
    saved = reply.json() if reply.is_success else {}
    edits = {name: value for name, value in _edits(defaults, last, saved).items() if name not in flags}
    _post(
        api,
        "/deployments/",
        name=ours["name"],
        flow_id=_post(api, "/flows/", name=flow.name)["id"],
        description=ours["description"],
        entrypoint=ours["entrypoint"],
        work_pool_name=POOL,
        parameter_openapi_schema=schema,
        parameters=ours["parameters"] | edits,
        schedules=_schedules(ours, last, saved, cron_is_given=bool(cron)),
        **{setting: saved[setting] for setting in ALWAYS_THE_USERS if setting in saved},
    )
    return edits


def _edits(defaults: Parameters, last: Described, saved: Saved) -> dict[str, Any]:
    """Find the parameters that the server has otherwise than we deployed them."""
    if not saved:
        return {}
    deployed = {**defaults, **last.get("parameters", {})}
    now = {**defaults, **saved["parameters"]}
    return {name: now[name] for name in defaults if now[name] != deployed[name]}


def _schedules(ours: Described, last: Described, saved: Saved, cron_is_given: bool) -> list[dict[str, Any]]:
    """Give the schedules to deploy.

    A paused one stays paused. One that was edited, added or deleted in the UI stays so, unless `--cron` is given.
    """
    wanted = _timings(ours)
    deployed = _timings(last)
    schedules = []
    for on_server in saved.get("schedules", []):
        slug = on_server["slug"]
        timing = on_server["schedule"]
        is_unedited = deployed.get(slug) == _timing(timing)
        if slug in wanted and (is_unedited or cron_is_given):
            timing = wanted[slug]
        wanted.pop(slug, None)
        schedules.append(
            {"slug": slug, "active": on_server["active"], "parameters": on_server["parameters"], "schedule": timing}
        )
    if cron_is_given or not saved:
        schedules += [{"slug": slug, "schedule": timing} for slug, timing in wanted.items()]
    return schedules


def _timings(deployment: Described) -> dict[str, dict[str, Any]]:
    return {schedule["slug"]: _timing(schedule) for schedule in deployment.get("schedules", [])}


def _timing(schedule: Mapping[str, Any]) -> dict[str, Any]:
    return {"cron": schedule.get("cron"), "timezone": schedule.get("timezone")}


def _packaged() -> Path:
    """Find our prefect.yaml. A wheel has it beside this file, and a checkout at its root."""
    beside = Path(__file__).with_name("prefect.yaml")
    return beside if beside.exists() else beside.parents[2] / beside.name


def _described_in(project: Path) -> dict[str, Described]:
    deployments = yaml.safe_load(project.read_text())["deployments"]
    return {deployment["name"]: deployment for deployment in deployments}


def _post(api: httpx.Client, path: str, **body: Any) -> Any:
    reply = api.post(path, json=body)
    if reply.is_success:
        return reply.json()
    cause = reply.text[:300]
    if reply.status_code == httpx.codes.UNPROCESSABLE_ENTITY and reply.json().get("exception_detail"):
        cause = reply.json()["exception_detail"][0]["msg"]
    raise InputError(f"Prefect refuses {body['name']}: {cause}")
