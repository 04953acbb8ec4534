"""A Prefect server of our own, on loopback, with its database in our own folder.

Prefect's temporary server is not used: it loses task runs at shutdown, and outlives a killed run.
Prefect reads its settings when it is imported, so this module must not import it.
"""

import fcntl
import json
import os
import socket
import sqlite3
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.guard import Guarded

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

START_S = 180
REPORTS, REPORT_URL = "reports", "TT_SCENESEG_REPORT_URL"
WORKING_FOLDER = "TT_SCENESEG_WORKING_FOLDER"  # which a flow enters only once it is imported
NO_TELEMETRY = {"PREFECT_SERVER_ANALYTICS_ENABLED": "false", "DO_NOT_TRACK": "1"}
SERVER_SETTINGS = {
    # In memory, a deployment's concurrency slot would leak over a restart.
    "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
}
# A server that only records one run must not start, or act on, anyone else's.
RECORD_ONLY = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    **{f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false" for name in ("SCHEDULER", "LATE_RUNS", "FOREMAN")},
}


class ServerError(InputError):
    """The Prefect server cannot be used."""


def prefect_home() -> Path:
    return files.home() / "prefect"


def report_link(report: Path) -> str | None:
    """Our own server serves it, whenever that runs. With another, the user says where the results are published."""
    run_id, link = report.parent.name, prefect_home() / REPORTS / f"{report.parent.name}.html"
    if template := os.environ.get(REPORT_URL):
        return template.replace("{run_id}", run_id)
    with suppress(OSError):
        if os.environ.get("PREFECT_HOME") == str(prefect_home()):
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(report)
            return f"/{REPORTS}/{link.name}"
    return None


def users_server() -> str | None:
    """The API that the user's environment, project files or active profile names."""
    if os.environ.get("PREFECT_API_URL"):
        return os.environ["PREFECT_API_URL"]
    with suppress(OSError):
        for line in Path(".env").read_text(errors="replace").splitlines():
            name, _, value = line.removeprefix("export ").partition("=")
            if name.strip() == "PREFECT_API_URL" and value.strip():
                return value.strip().strip("\"'")
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    profiles = _toml(Path(os.environ.get("PREFECT_PROFILES_PATH") or home / "profiles.toml"))
    active = os.environ.get("PREFECT_PROFILE") or profiles.get("active")
    projects = (_toml(Path("prefect.toml")), _toml(Path("pyproject.toml")).get("tool", {}).get("prefect", {}))
    urls = [
        *(each.get("api", {}).get("url") for each in projects),
        profiles.get("profiles", {}).get(active, {}).get("PREFECT_API_URL"),
    ]
    return next(filter(None, urls), None)


def _toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text())
    except (OSError, ValueError):
        return {}


def use_own(url: str) -> None:
    """Point this process and its children at our server and our folder, away from the user's profile."""
    home = prefect_home()
    os.environ.pop("PREFECT_PROFILE", None)
    os.environ.update(PREFECT_API_URL=url, PREFECT_HOME=str(home), PREFECT_PROFILES_PATH=str(home / "profiles.toml"))
    os.environ["no_proxy"] = ",".join(
        filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"])
    )


def answers(url: str) -> bool:
    with (
        suppress(OSError, ValueError),
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/health", timeout=2) as reply,
    ):
        return json.load(reply) is True
    return False


def served() -> str | None:
    """The API of a `tt-sceneseg serve` that is running from our folder."""
    marker = prefect_home() / "serving"
    with suppress(OSError), marker.open() as handle:
        try:
            fcntl.flock(handle, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return url if answers(url := handle.read()) else None
    return None


class Server:
    def __init__(self, port: int = 0, record_only: bool = False, keep_days: float | None = None) -> None:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind(("127.0.0.1", port))
            except OSError as error:
                raise InputError(
                    f"cannot listen on port {port}: {error.strerror}; choose another with --port"
                ) from None
            self.port = probe.getsockname()[1]
        self.url, self.log = f"http://127.0.0.1:{self.port}/api", prefect_home() / "server.log"
        self._settings = SERVER_SETTINGS | (RECORD_ONLY if record_only else {})
        if keep_days:
            vacuum = {"ENABLED": "events,flow_runs", "RETENTION_PERIOD": str(int(keep_days * 86400))}
            self._settings |= {f"PREFECT_SERVER_SERVICES_DB_VACUUM_{name}": value for name, value in vacuum.items()}

    @contextmanager
    def running(self) -> Iterator[Guarded]:
        """Start it without waiting, so that the caller can get on with its imports. Then call `wait`."""
        use_own(self.url)
        ui = {"PREFECT_SERVER_UI_API_URL": "/api", "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(prefect_home() / "ui")}
        command = [
            sys.executable,
            "-m",
            "uvicorn",
            "--factory",
            "flows.server.app:create_app",
            "--no-access-log",
        ]
        command += ["--host", "127.0.0.1", "--port", str(self.port), "--timeout-graceful-shutdown", "2"]
        with ExitStack() as stack:
            # Servers that start together would both migrate the database.
            self._starting = stack.enter_context(ExitStack())
            self._starting.enter_context(FileLock(prefect_home() / "starting.lock"))
            self._process = Guarded(
                command, self.log, self._settings | ui | dict(os.environ), prefect_home(), grace_s=5
            )
            stack.callback(self._process.stop)
            yield self._process

    def wait(self) -> None:
        deadline = time.monotonic() + START_S
        with self._starting:
            while not answers(self.url):
                if self._process.wait(0.1) is not None or time.monotonic() > deadline:
                    raise ServerError(f"the Prefect server did not start: {self.damage() or f'see {self.log}'}")

    def damage(self) -> str | None:
        """Prefect's own log does not say that its database is damaged."""
        database = prefect_home() / "prefect.db"
        try:
            with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
                (verdict,) = connection.execute("pragma quick_check(1)").fetchone()
        except sqlite3.Error as error:
            verdict = str(error) if database.exists() else "ok"
        if verdict == "ok":
            return None
        return f"its database {database} is damaged ({' '.join(verdict.split())}); move it away to start a new one"
