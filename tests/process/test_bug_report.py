"""A bug report has what a failed check left, and no password."""

import io
import zipfile

import pandas as pd
import pytest
from support.probe_files import probe_file
from typer.testing import CliRunner

from flows.cli import app, passwords

LEAKS = """
class Leaks(Double):
    def kernel(self, backend):
        print("connecting with", os.environ["TT_LAB_LOGIN"], flush=True)
        raise RuntimeError("no answer from postgresql://me:hunter2@127.0.0.1:1/lab")
"""


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TT_SCENESEG_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def bug_report():
    assert CliRunner().invoke(app, ["bug-report", "--output", "b.zip"]).exit_code == 0
    with zipfile.ZipFile("b.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TT_LAB_DB", "postgresql://p:hunter2@127.0.0.1:1/p"),
        ("TT_LAB_DB", "host=127.0.0.1 password=hunter2"),
        ("TT_LAB_PIN", "22222"),
        ("TT_SCENESEG_RESET_COMMAND", "/bin/true -U admin -P hunter2 {address}"),
        ("TT_SCENESEG_REPORT_URL", "http://127.0.0.1:1/{run_id}?sig=hunter2"),
        ("TT_METAL_JIT_SERVER_ENDPOINT", "me:hunter2@127.0.0.1:1"),
        ("PREFECT_API_URL", "http://me:hun/t@er2@127.0.0.1:1/api"),
    ],
)
def test_no_variables_password_is_copied(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    set_up = bug_report()["set-up.txt"].decode()
    assert passwords.WITHHELD in set_up
    assert [secret for secret in ("hunter2", "er2@", "22222") if secret in set_up] == []


def test_plain_settings_are_kept(monkeypatch, tmp_path):
    settings = {"TT_METAL_WATCHER": "10", "TT_VISIBLE_DEVICES": "0,1", "TT_METAL_CACHE": str(tmp_path)}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    assert {f"{name}={value}" for name, value in settings.items()} < set(passwords.variables())


def test_it_has_the_rows_and_logs_of_a_failed_check_without_their_passwords(tmp_path, monkeypatch):
    monkeypatch.setenv("TT_LAB_LOGIN", "admin/swordfish")
    probe = probe_file(tmp_path / "p.py", LEAKS)
    check = CliRunner().invoke(app, ["check", "--backend", "cpu", "--probe", str(probe), "--retries", "0"])
    assert check.exit_code == 3, check.output

    files = bug_report()
    (rows,) = [pd.read_parquet(io.BytesIO(data)) for name, data in files.items() if name.startswith("check/cases/")]
    logs = b"".join(data for name, data in files.items() if not name.endswith(".parquet")).decode()
    assert rows["reason"].str.contains("no answer from postgresql://").any()
    assert "connecting with (withheld)" in logs
    assert "hunter2" not in logs + rows.to_csv()


def test_it_has_the_error_of_a_check_that_was_refused():
    assert CliRunner().invoke(app, ["check", "--backend", "cpu", "--probe", "sea"]).exit_code == 2
    assert b"unknown probe 'sea'" in bug_report()["check/ending.json"]
