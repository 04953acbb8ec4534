"""`compare`, `bisect` and `--ref` on real repositories."""

import os
import signal
import subprocess
import uuid

import junitparser
import pytest
from support import ROOT
from support.processes import COMMAND, MARK, assert_gone
from support.repositories import BROKEN, RIGHT, WRONG, commit, git, repository, slowed, snapshot
from typer.testing import CliRunner

from flows.cli import app
from tt_sceneseg.results import find_changes, load

pytestmark = pytest.mark.usefixtures("context")
CPU = ["--backend", "cpu", "--weights", "seeded"]


def command(*words):
    result = CliRunner().invoke(app, [*map(str, words), *CPU])
    return result.exit_code, result.output


@pytest.mark.system
def test_compare_with_the_working_tree_writes_for_ci_and_touches_nothing(tmp_path):
    probe = repository(mine := tmp_path / "mine")
    (mine / "kernels.py").write_text(WRONG)
    probe.write_text(probe.read_text() + "class New(Double): pass\n")
    before, files = snapshot(mine), ["--junit", tmp_path / "j.xml", "--markdown", tmp_path / "m.md"]
    status, output = command(
        "compare", "main", "--probe", probe, "--case", "Mine", "--case", "New", "--budget", 0, *files
    )
    assert status == 1 and "WORSE: 1 worse, 1 cannot tell, 2 only in head" in output, output
    assert f"--probe {probe} --case Mine" in output and snapshot(mine) == before
    assert junitparser.JUnitXml.fromfile(str(tmp_path / "j.xml")).failures == 1
    assert "| worse | mine Mine kernel | passed → failed |" in (tmp_path / "m.md").read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["compare", "nowhere"], "unknown ref 'nowhere'"),
        (["compare", "20260101T000000Z-abcdef", "main"], "give two run ids"),
        (["compare", "main", "--junit", "/"], "cannot be written"),
        (["compare", "main", "--probe", "se"], "several repositories"),
        (["bisect", "main", "main"], "must be an ancestor"),
        (["check", "--ref=--help"], "unknown ref '--help'"),
    ],
)
def test_what_cannot_be_compared_is_exit_2_with_the_cause(tmp_path, words, cause):
    if cause == "several repositories" and not (ROOT / ".git").exists():
        pytest.skip("needs a checkout")
    status, output = command(*words, "--probe", repository(tmp_path / "mine"))
    assert status == 2 and cause in output, output


def test_a_folder_that_is_no_repository(tmp_path):
    (tmp_path / "p.py").touch()
    status, output = command("compare", "main", "--probe", tmp_path / "p.py")
    assert status == 2 and "is not in a git repository" in output


@pytest.mark.long
def test_a_night_of_a_ref_names_the_commit_and_side_runs_stay_out_of_its_baseline(night, tmp_path):
    repository(origin := tmp_path / "origin")
    git(tmp_path, "clone", "origin", "clone")
    probe, results = tmp_path / "clone" / "mine.py", tmp_path / "results"
    first = night(probe, ref="main")[1]

    probe.with_name("kernels.py").write_text(WRONG)
    status, dirty, _ = night(probe, markdown=str(tmp_path / "m.md"), junit=str(tmp_path / "j.xml"))
    assert status == 1 and "1 worse than before" in (tmp_path / "m.md").read_text()
    assert junitparser.JUnitXml.fromfile(str(tmp_path / "j.xml")).failures == 1 and find_changes(load(results)).empty
    status, output = command("compare", first["run_id"].iloc[0], dirty["run_id"].iloc[0], "--results", results)
    assert status == 1 and "passed → failed" in output

    probe.with_name("kernels.py").write_text(BROKEN)
    bad, newest = commit(origin, WRONG, "the <bad> one"), commit(origin)
    status, rows, _ = night(probe, ref="main", bisect_budget=600)
    kernel, report = rows.loc["Mine", "kernel"], (results / "report.html").read_text()
    assert status == 1 and (kernel["git_commit"], kernel["git_branch"], kernel["git_dirty"]) == (newest, "main", False)
    assert f"--probe {probe} " in kernel["reproduce"] and kernel["reproduce"].endswith(f"--ref {newest}")
    assert f"First bad commit: {bad} the &lt;bad&gt; one" in report and f"{newest[:12]} --backend cpu" in report
    assert (results / kernel["evidence"]).is_file()


@pytest.mark.long
def test_a_killed_run_of_a_ref_leaves_the_repository_alone_and_can_be_resumed(night, api, tmp_path):
    probe, mark = repository(mine := tmp_path / "mine"), uuid.uuid4().hex
    waits = (
        f"        while not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.1)\n        return lambda x: x + x\n"
    )
    probe.write_text(probe.read_text() + f"class Late(Double):\n    def kernel(self, backend):\n{waits}")
    ours, before = commit(mine), snapshot(mine)
    words = ["run", "--ref", "main", "--probe", probe, "--results", tmp_path / "results", *CPU]
    env = os.environ | {MARK: mark, "PREFECT_API_URL": api, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([*COMMAND, *words], env=env, stdout=subprocess.PIPE, text=True) as run:
        assert any(line.startswith("[1/2]") for line in run.stdout)
        run.send_signal(signal.SIGKILL)
    assert_gone(mark)
    killed = load(tmp_path / "results")
    assert snapshot(mine) == before and list(killed["status"]) == ["passed"] * 2 + ["not_run"] * 2
    commit(mine, WRONG)
    (tmp_path / "go").touch()
    status, rows, _ = night(resume=killed["run_id"].iloc[0])
    assert status == 0 and set(rows["git_commit"]) == {ours} and set(rows["git_branch"]) == {"main"}


@pytest.mark.long
@pytest.mark.parametrize(
    ("first", "then", "at"), [(RIGHT, WRONG, 11), (slowed(5), slowed(25), 4)], ids=["wrong", "slow"]
)
def test_bisect_in_sixteen_commits_of_which_one_does_not_import(tmp_path, first, then, at):
    probe = repository(tmp_path, first)
    commits = [git(tmp_path, "rev-parse", "HEAD")]
    commits += [commit(tmp_path, BROKEN if index == 7 else then if index >= at else first) for index in range(1, 16)]
    status, output = command("bisect", commits[0], "main", "--probe", probe, "--variant", "kernel")
    *_, measured, last = output.splitlines()
    assert status == 0 and commits[at] in last and int(measured.split()[1]) <= 8, output
    assert not any(f"{commits[7][:10]} is {word}" in output for word in ("good", "bad"))


@pytest.mark.long
def test_bisect_says_so_when_the_commit_before_cannot_run(tmp_path):
    probe = repository(tmp_path)
    broken, bad = commit(tmp_path, BROKEN), commit(tmp_path, WRONG)
    status, output = command("bisect", "main~2", "main", "--probe", probe)
    assert status == 3 and broken[:10] in output.splitlines()[-1] and bad in output.splitlines()[-1]
    assert f"{broken[:10]} is skipped" in output


@pytest.mark.long
def test_the_built_in_probes_of_the_first_release_are_compared_with_a_changed_checkout(tmp_path, monkeypatch):
    if subprocess.run(["git", "-C", ROOT, "cat-file", "-e", "a1ede8a"], check=False).returncode:
        pytest.skip("needs the project's history")
    git(tmp_path, "clone", ROOT, "clone")
    monkeypatch.chdir(tmp_path / "clone")
    kernel = tmp_path / "clone" / "tt_sceneseg" / "tt" / "sek.py"
    kernel.write_text(kernel.read_text() + "SEKernel.on_torch = lambda self, x: 0 * x\n")
    status, output = command(
        "compare", "a1ede8a", "--probe", "se", "--case", "c32_s8", "--variant", "kernel", "--budget", 0
    )
    assert status == 1 and "worse se c32_s8 kernel passed → failed" in " ".join(output.split()), output
