"""Prefect tasks. They are thin: the work is in `tt_sceneseg`."""

from typing import Any

from prefect.cache_policies import NO_CACHE

# A cached task would skip a measurement.
FRESH: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}
