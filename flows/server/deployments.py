"""The deployments of `serve`: prefect.yaml, then what was saved in the UI, then the flags of this start."""

import importlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
import yaml

from flows.server import own_server
from tt_sceneseg.system.errors import InputError

POOL = "tt-sceneseg"
LAST_DEPLOYED = "prefect.yaml"  # in Prefect's folder: our own settings, so that what differs from them is the user's


def deploy(api: httpx.Client, found: Mapping[str, Any], flags: Mapping[str, Any], cron: str | None) -> list[str]:
    """`found` is what this machine has. Returns the settings from the UI that were kept."""
    if api.get(f"/work_pools/{POOL}").is_error:
        from prefect.workers.process import ProcessWorker

        template = ProcessWorker.get_default_base_job_template()
        _post(api, "/work_pools/", name=POOL, type="process", base_job_template=template)
    kept, wanted, before = [], _described(_packaged()), _described(own_server.prefect_home() / LAST_DEPLOYED)
    for name, ours in wanted.items():
        module, _, function = ours["entrypoint"].rpartition(".")
        flow = getattr(importlib.import_module(module), function)
        schema = flow.parameters.model_dump_for_openapi()
        defaults = {key: field.get("default") for key, field in schema["properties"].items()}
        ours["parameters"] = {key: value for key, value in {**found, **flags}.items() if key in defaults}
        for schedule in ours.get("schedules", []) if cron else []:
            schedule["cron"] = cron
        reply = api.get(f"/deployments/name/{flow.name}/{name}")
        saved, last = reply.json() if reply.is_success else {}, before.get(name, ours)
        edits = _edits(defaults, last.get("parameters", {}), saved["parameters"], flags) if saved else {}
        kept += [f"{name}: {key} = {json.dumps(value)}" for key, value in edits.items()]
        _post(
            api,
            "/deployments/",
            name=name,
            flow_id=_post(api, "/flows/", name=flow.name)["id"],
            description=ours["description"],
            entrypoint=ours["entrypoint"],
            work_pool_name=POOL,
            parameter_openapi_schema=schema,
            parameters=ours["parameters"] | edits,
            schedules=_schedules(ours, last, saved, cron),
            **{key: saved[key] for key in ("paused", "tags", "job_variables", "work_queue_name") if key in saved},
        )
    (own_server.prefect_home() / LAST_DEPLOYED).write_text(yaml.safe_dump({"deployments": list(wanted.values())}))
    return kept


def _edits(
    defaults: Mapping[str, Any], ours: Mapping[str, Any], saved: Mapping[str, Any], flags: Mapping[str, Any]
) -> dict[str, Any]:
    now, then = {**defaults, **saved}, {**defaults, **ours}
    return {key: now[key] for key in defaults if now[key] != then[key] and key not in flags}


def _schedules(
    ours: Mapping[str, Any], last: Mapping[str, Any], saved: Mapping[str, Any], cron: str | None
) -> list[Any]:
    """Ours keeps its pause. One that was edited, added or deleted in the UI stays so, unless `cron` is given."""
    timing = {each["slug"]: {"cron": each["cron"], "timezone": each["timezone"]} for each in ours.get("schedules", [])}
    untouched = {each["slug"]: (each["cron"], each["timezone"]) for each in last.get("schedules", [])}
    schedules = []
    for each in saved.get("schedules", []):
        is_ours = untouched.get(each["slug"]) == (each["schedule"].get("cron"), each["schedule"].get("timezone"))
        new = timing.pop(each["slug"], None)
        schedule = new if new and (cron or is_ours) else each["schedule"]
        schedules.append({key: each[key] for key in ("slug", "active", "parameters")} | {"schedule": schedule})
    missing = timing.items() if cron or not saved else ()
    return schedules + [{"slug": slug, "schedule": schedule} for slug, schedule in missing]


def _packaged() -> Path:
    """A wheel has it here, and a checkout at its root."""
    here = Path(__file__).with_name("prefect.yaml")
    return here if here.exists() else here.parents[2] / here.name


def _described(project: Path) -> dict[str, dict[str, Any]]:
    with suppress(FileNotFoundError):
        return {each["name"]: each for each in yaml.safe_load(project.read_text())["deployments"]}
    return {}


def _post(api: httpx.Client, path: str, **body: Any) -> Any:
    reply = api.post(path, json=body)
    if reply.is_error:
        details = reply.json().get("exception_detail") if reply.status_code == 422 else None
        raise InputError(f"Prefect refuses {body['name']}: {details[0]['msg'] if details else reply.text[:300]}")
    return reply.json()
