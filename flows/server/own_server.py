"""A Prefect server of our own, on loopback, with its database in our own folder.

Prefect's temporary server is not used: it loses task runs at shutdown, and outlives a killed run.
Prefect reads its settings when it is imported, so this module must not import it.
"""

import fcntl
import os
import socket
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx
from filelock import FileLock

from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.guard import Guarded

LOOPBACK = "127.0.0.1"
START_S = 180
SECONDS_A_DAY = 86400
REPORTS = "reports"  # in Prefect's folder and in the server's URLs: a link to each run's report
SERVING = "serving"  # in Prefect's folder: `serve` holds its lock, and writes the API's URL into it
REPORT_URL = "TT_SCENESEG_REPORT_URL"
WORKING_FOLDER = "TT_SCENESEG_WORKING_FOLDER"  # which a flow enters only once it is imported

COMMAND = [sys.executable, "-m", "uvicorn", "--factory", "flows.server.app:create_app", "--no-access-log"]
NO_TELEMETRY = {"PREFECT_SERVER_ANALYTICS_ENABLED": "false", "DO_NOT_TRACK": "1"}
SERVER_SETTINGS = {
    # In memory, a deployment's concurrency lease would leak over a restart.
    "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
    "PREFECT_SERVER_UI_API_URL": "/api",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
}
# A server that only records one run must not start, or act on, anyone else's.
RECORD_ONLY = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_SCHEDULER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_LATE_RUNS_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_FOREMAN_ENABLED": "false",
}


class ServerError(InputError):
    """The Prefect server cannot be used."""


def prefect_home() -> Path:
    return files.home() / "prefect"


def report_link(report: Path) -> str | None:
    """Give the link to a run's report for the UI, if there can be one.

    Our own server serves the report whenever it runs. With another server, the user says where reports are published.
    """
    run_id = report.parent.name
    if template := os.environ.get(REPORT_URL):
        return template.replace("{run_id}", run_id)
    if os.environ.get("PREFECT_HOME") != str(prefect_home()):
        return None
    link = prefect_home() / REPORTS / f"{run_id}.html"
    try:
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(report)
    except OSError:
        return None
    return f"/{REPORTS}/{link.name}"


def use_own(url: str) -> None:
    """Point this process and its children at our server and our folder, away from the user's profile and proxy."""
    home = prefect_home()
    os.environ.pop("PREFECT_PROFILE", None)
    os.environ.update(PREFECT_API_URL=url, PREFECT_HOME=str(home), PREFECT_PROFILES_PATH=str(home / "profiles.toml"))
    not_proxied = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if not_proxied != "*":
        os.environ["no_proxy"] = f"{not_proxied},{LOOPBACK}" if not_proxied else LOOPBACK


def require_usable_proxy() -> None:
    """Refuse proxy variables that Prefect's client cannot read. It reads them all, even to reach loopback."""
    try:
        httpx.Client(verify=False).close()  # it makes no request, so it need not load certificates
    except (ValueError, httpx.InvalidURL) as error:
        raise ServerError(
            f"Prefect cannot use the proxy variables of this environment ({error}); "
            "ALL_PROXY, HTTP_PROXY and HTTPS_PROXY must start with http://, https:// or socks5://"
        ) from None


def client(url: str, timeout_s: float = 60) -> httpx.Client:
    """Give a client for the API of a server on loopback, which needs no proxy and no certificates."""
    return httpx.Client(base_url=url, trust_env=False, verify=False, timeout=timeout_s)


def answers(url: str) -> bool:
    """Say whether a healthy server is at this URL."""
    with suppress(httpx.HTTPError, ValueError), client(url, timeout_s=2) as api:
        return api.get("/health").json() is True
    return False


def served() -> str | None:
    """Give the API of a `tt-sceneseg serve` that is running from our folder."""
    with suppress(OSError), (prefect_home() / SERVING).open() as marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            url = marker.read()
            return url if answers(url) else None
    return None


class Server:
    """Our server. It can be started again after it has stopped, on the same port."""

    def __init__(self, port: int = 0, record_only: bool = False, keep_days: float | None = None) -> None:
        self.port = _free_port(port)
        self.url = f"http://{LOOPBACK}:{self.port}/api"
        self.log = prefect_home() / "server.log"
        self._settings = SERVER_SETTINGS | {"PREFECT_SERVER_UI_STATIC_DIRECTORY": str(prefect_home() / "ui")}
        if record_only:
            self._settings |= RECORD_ONLY
        if keep_days:
            self._settings["PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED"] = "events,flow_runs"
            self._settings["PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD"] = str(int(keep_days * SECONDS_A_DAY))

    @contextmanager
    def running(self) -> Iterator[Guarded]:
        """Start it without waiting, so that the caller can get on with its imports. Then call `wait`."""
        home = prefect_home()
        command = [*COMMAND, "--host", LOOPBACK, "--port", str(self.port), "--timeout-graceful-shutdown", "2"]
        with ExitStack() as stack:
            # This lock is held until `wait` returns, since servers that start together would both migrate the database.
            self._while_starting = stack.enter_context(ExitStack())
            with writing_our_folder():
                self._while_starting.enter_context(FileLock(home / "starting.lock"))
                use_own(self.url)
                self._process = Guarded(command, self.log, self._settings | dict(os.environ), home, grace_s=5)
            stack.callback(self._process.stop)
            yield self._process

    def wait(self) -> None:
        """Return once it answers, or raise a ServerError."""
        deadline = time.monotonic() + START_S
        with self._while_starting:
            while not answers(self.url):
                has_exited = self._process.wait(0.1) is not None
                if has_exited or time.monotonic() > deadline:
                    cause = self.damage() or f"see {self.log}"
                    raise ServerError(f"the Prefect server did not start: {cause}")

    def damage(self) -> str | None:
        """Say what is wrong with its database, if anything is. Prefect's own log does not."""
        database = prefect_home() / "prefect.db"
        if not database.exists():
            return None
        try:
            with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
                (verdict,) = connection.execute("pragma quick_check(1)").fetchone()
        except sqlite3.Error as error:
            verdict = str(error)
        if verdict == "ok":
            return None
        return f"its database {database} is damaged ({' '.join(verdict.split())}); move it away to start a new one"


@contextmanager
def writing_our_folder() -> Iterator[None]:
    """Turn a failure to write Prefect's folder into a ServerError that says what to do."""
    try:
        yield
    except OSError as error:
        raise ServerError(
            f"Prefect's folder {prefect_home()} cannot be written: {error.strerror}; "
            "set TT_SCENESEG_HOME to a writable folder"
        ) from None


def _free_port(wanted: int) -> int:
    """Return the wanted port if it is free, or for 0 any free one."""
    with socket.socket() as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            trial.bind((LOOPBACK, wanted))
        except OSError as error:
            raise InputError(f"cannot listen on port {wanted}: {error.strerror}; choose another with --port") from None
        return int(trial.getsockname()[1])
