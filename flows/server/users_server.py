"""Finds the Prefect server that the user's own settings name.

Prefect reads its settings once, when it is imported, and we must know before that whether to give it ours. So this
looks in Prefect's places, in Prefect's order, without importing it.
"""

import os
import sys
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

VARIABLE = "PREFECT_API_URL"


def url() -> str | None:
    """Return the API that the environment, the project's files or the active profile names."""
    return os.environ.get(VARIABLE) or _from_dotenv() or _from_project() or _from_profile()


def _from_dotenv() -> str | None:
    try:
        return dotenv_values(".env").get(VARIABLE)
    except (OSError, ValueError):
        return None


def _from_project() -> str | None:
    own_file = _toml(Path("prefect.toml"))
    in_pyproject = _toml(Path("pyproject.toml")).get("tool", {}).get("prefect", {})
    return own_file.get("api", {}).get("url") or in_pyproject.get("api", {}).get("url")


def _from_profile() -> str | None:
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    contents = _toml(Path(os.environ.get("PREFECT_PROFILES_PATH") or home / "profiles.toml"))
    active = os.environ.get("PREFECT_PROFILE") or contents.get("active")
    return contents.get("profiles", {}).get(active, {}).get(VARIABLE)


def _toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text())
    except (OSError, ValueError):
        return {}
