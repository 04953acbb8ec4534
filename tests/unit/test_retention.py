"""What `--keep-days` deletes, and all that it must leave."""

import pytest
from filelock import FileLock
from support.stored_runs import store

from tt_sceneseg.results import load
from tt_sceneseg.results.store import retention

DAYS = 30
LONG_AGO = -3000  # nights before the first of `stored_runs`
SHARE = "shares/0000-01-00.0-abc123"
EVIDENCE = "mine_small-kernel-1a2b3c.npz"
PICTURE = f"{SHARE}/mine_small-kernel-1a2b3c.png"
OURS = [
    "report.html",
    "reset.log",
    EVIDENCE,
    PICTURE,
    "worker-1/output.log",
    "worker-1/stack.txt",
    "worker-12/generated/watcher/watcher.log",
    f"{SHARE}/share.json",
    f"{SHARE}/cases/20200101T000000Z-aaaaaa.parquet",
    f"{SHARE}/worker-1/output.log",
]
ALWAYS_KEPT = ["manifest.json", "profile.parquet", "culprits.json"]


def write(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != retention.LOCK_FILE)
    return {path.relative_to(folder).as_posix() for path in paths}


@pytest.fixture
def old_run(tmp_path):
    """The folder of an old run in the results folder `tmp_path`."""
    run_id = store(tmp_path, [{}], night=LONG_AGO).run_id
    row = {"evidence": f"runs/{run_id}/{EVIDENCE}", "picture": f"runs/{run_id}/{PICTURE}"}
    store(tmp_path, [row], night=LONG_AGO)
    folder = tmp_path / "runs" / run_id
    write(folder, [*OURS, *ALWAYS_KEPT])
    return folder


def test_our_files_and_folders_go_and_the_rows_stay(tmp_path, old_run):
    rows = load(tmp_path)
    retention.prune(tmp_path, DAYS, but="")
    assert {path.name for path in old_run.iterdir()} - {retention.LOCK_FILE} == set(ALWAYS_KEPT)
    assert load(tmp_path).equals(rows)


def test_a_users_files_stay_wherever_they_are_and_whatever_they_resemble(tmp_path, old_run):
    users = [
        "notes.txt",
        "report.html.bak",
        "my_plot-1a2b3c.png",
        "golden.npz",
        "analysis/report.html",
        "analysis/worker-1/output.log",
        "worker-1/notes.txt",
        "worker-1/saved/output.log",
        "worker-1-copy/output.log",
        "worker-12/generated/watcher/annotated.log",
        "shares/mine/share.json",
        f"{SHARE}/cases/mine.parquet",
    ]
    write(old_run, users)
    (old_run / "empty").mkdir()
    retention.prune(tmp_path, DAYS, but="")
    assert files_in(old_run) == {*users, *ALWAYS_KEPT}
    assert (old_run / "empty").is_dir()


def test_no_link_is_followed_or_deleted(tmp_path, old_run):
    elsewhere = tmp_path / "elsewhere"
    write(elsewhere, ["output.log", "report.html"])
    links = {
        old_run / "worker-2": elsewhere,
        old_run / "worker-1" / "triage.txt": elsewhere / "output.log",
        tmp_path / "runs" / "20100101T000000Z-aaaaaa": elsewhere,
    }
    for link, target in links.items():
        link.symlink_to(target)
    retention.prune(tmp_path, DAYS, but="")
    assert files_in(elsewhere) == {"output.log", "report.html"}
    assert all(link.is_symlink() for link in links)


def test_only_old_runs_that_have_ended_lose_files(tmp_path):
    ended = "runs/20100101T000000Z-aaaaaa"
    going = "runs/20100101T000000Z-bbbbbb"
    current = "runs/20100101T000000Z-cccccc"
    others = [going, current, "runs/29990101T000000Z-dddddd", "runs/2009-notes", "checks/20100101T000000Z-eeeeee"]
    write(tmp_path, [f"{folder}/report.html" for folder in (ended, *others)])
    with FileLock(tmp_path / going / retention.LOCK_FILE):
        retention.prune(tmp_path, DAYS, but=current.removeprefix("runs/"))
    assert files_in(tmp_path) == {f"{folder}/report.html" for folder in others}
