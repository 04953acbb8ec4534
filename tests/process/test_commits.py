"""`compare`, `bisect` and `--ref` on real repositories, with real runs."""

import json
import os
import signal
import subprocess
import uuid

import junitparser
import pytest
from support import ROOT
from support.probe_files import probe_file
from support.processes import COMMAND, MARK, assert_gone
from support.repositories import BROKEN, RIGHT, WRONG, commit, git, repository, slowed, snapshot
from typer.testing import CliRunner

from flows.cli import app
from tt_sceneseg.results import find_changes, load
from tt_sceneseg.results.store.rows import VERSION

CPU = ["--backend", "cpu", "--weights", "seeded"]
LATE_CASE = """
class Late(Double):
    def kernel(self, backend):
        while not os.path.exists({go!r}):
            time.sleep(0.1)
        return lambda x: x + x
"""
LOADS_BY_PATH = """
import runpy

class Mine(Double):
    @variant()
    def kernel(self, backend):
        return runpy.run_path({path!r})["double"]
"""
ASKS_LATE = """
class Mine(Double):
    @variant()
    def kernel(self, backend):
        CONTEXT[0].samples
        return lambda x: x

CONTEXT = []

def cases(context):
    CONTEXT.append(context)
    return [Mine()]
"""


def command(*words):
    result = CliRunner().invoke(app, [*map(str, words), *CPU])
    return result.exit_code, result.output


def failures_in(path):
    return junitparser.JUnitXml.fromfile(str(path)).failures


@pytest.fixture
def checkout(context, tmp_path, monkeypatch):
    """A clone of this project, as the working directory."""
    if subprocess.run(["git", "-C", ROOT, "cat-file", "-e", "a1ede8a"], check=False).returncode:
        pytest.skip("needs the project's history")
    git(tmp_path, "clone", ROOT, "clone")
    monkeypatch.chdir(tmp_path / "clone")
    return tmp_path / "clone"


@pytest.mark.system
def test_compare_with_the_working_tree_writes_for_ci_and_touches_nothing(tmp_path):
    mine = tmp_path / "mine"
    probe = repository(mine)
    (mine / "kernels.py").write_text(WRONG)
    probe.write_text(probe.read_text() + "class New(Double): smallest = True\n")
    before = snapshot(mine)
    selection = ["--probe", probe, "--case", "Mine", "--case", "New"]
    exports = ["--junit", tmp_path / "j.xml", "--markdown", tmp_path / "m.md"]
    status, output = command("compare", "main", *selection, "--budget", 0, *exports)
    assert status == 1, output
    assert "WORSE: 1 worse, 1 cannot tell, 2 only in head" in output
    assert f"--probe {probe} --case Mine" in output
    assert snapshot(mine) == before
    assert failures_in(tmp_path / "j.xml") == 1
    assert "| worse | mine Mine kernel | passed → failed |" in (tmp_path / "m.md").read_text()


@pytest.mark.system
def test_the_worker_runs_the_ref_s_kernel_and_not_the_installed_working_tree_s(tmp_path, monkeypatch):
    mine = tmp_path / "mine"
    probe = repository(mine, WRONG)
    (mine / "probes").mkdir()
    probe = probe.rename(mine / "probes" / probe.name)
    commit(mine)
    (mine / "kernels.py").write_text(RIGHT)
    (tmp_path / "mine.pth").write_text(f"{mine}\n")
    (tmp_path / "sitecustomize.py").write_text(f"import site; site.addsitedir({str(tmp_path)!r})")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    status, output = command("check", "--ref", "main", "--probe", probe)
    assert status == 1, output
    assert "accuracy" in output


@pytest.mark.system
def test_a_ref_that_loads_a_working_tree_file_is_refused_and_its_row_is_not_kept(night, tmp_path):
    mine = tmp_path / "mine"
    probe = repository(mine, WRONG)
    probe_file(probe, LOADS_BY_PATH.format(path=str(mine / "kernels.py")))
    commit(mine)
    (mine / "kernels.py").write_text(RIGHT)
    with pytest.raises(ValueError, match=f"it reads {mine}/kernels.py from the working tree"):
        night(probe, ref="main")
    rows = load(tmp_path / "results")
    assert set(rows.loc[rows["variant"] == "kernel", "status"]) <= {"not_run"}


def test_a_commit_that_is_run_alone_answers_what_it_lacks(tmp_path, monkeypatch):
    monkeypatch.setenv("TT_SCENESEG_ALONE", "checks")
    monkeypatch.setenv("TT_SCENESEG_ANSWER", str(tmp_path / "answer.json"))
    status, output = command("run", "--probe", tmp_path / "gone.py", "--results", tmp_path / "results")
    refusal = f"probe file {tmp_path}/gone.py does not exist"
    lacks = [{"what": "probe", "name": f"{tmp_path}/gone.py"}]
    assert json.loads((tmp_path / "answer.json").read_text()) == {"refused": refusal, "lacks": lacks}
    assert (status, output) == (2, f"error: {refusal}\n")  # which older releases read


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
    assert status == 2, output
    assert cause in output


def test_a_folder_that_is_no_repository(tmp_path):
    (tmp_path / "p.py").touch()
    status, output = command("compare", "main", "--probe", tmp_path / "p.py")
    assert status == 2
    assert "is not in a git repository" in output


@pytest.mark.long
def test_a_night_of_a_ref_names_the_commit_and_side_runs_stay_out_of_its_baseline(night, tmp_path):
    origin = tmp_path / "origin"
    results = tmp_path / "results"
    repository(origin)
    git(tmp_path, "clone", "origin", "clone")
    probe = tmp_path / "clone" / "mine.py"
    _, first, _ = night(probe, ref="main")

    probe.with_name("kernels.py").write_text(WRONG)
    status, dirty, _ = night(probe, markdown=str(tmp_path / "m.md"), junit=str(tmp_path / "j.xml"))
    assert status == 1
    assert "1 worse than before" in (tmp_path / "m.md").read_text()
    assert failures_in(tmp_path / "j.xml") == 1
    assert find_changes(load(results)).empty
    status, output = command("compare", first["run_id"].iloc[0], dirty["run_id"].iloc[0], "--results", results)
    assert status == 1
    assert "passed → failed" in output

    probe.with_name("kernels.py").write_text(BROKEN)
    bad = commit(origin, WRONG, "the <bad> one")
    newest = commit(origin)
    status, rows, _ = night(probe, ref="main", bisect_budget=600)
    kernel = rows.loc["Mine", "kernel"]
    report = (results / "report.html").read_text()
    assert status == 1
    assert (kernel["git_commit"], kernel["git_branch"], kernel["git_dirty"]) == (newest, "main", False)
    assert f"--probe {probe} " in kernel["reproduce"]
    assert kernel["reproduce"].endswith(f"--ref {newest}")
    assert f"First bad commit: {bad} the &lt;bad&gt; one" in report
    assert f"{newest[:12]} --backend cpu" in report
    assert (results / kernel["evidence"]).is_file()


@pytest.mark.long
def test_a_killed_run_of_a_ref_leaves_nothing_behind_and_can_be_resumed(night, api, tmp_path):
    mine = tmp_path / "mine"
    probe = repository(mine)
    probe.write_text(probe.read_text() + LATE_CASE.format(go=str(tmp_path / "go")))
    tested = commit(mine)
    before = snapshot(mine)
    mark = uuid.uuid4().hex
    words = ["run", "--ref", "main", "--probe", probe, "--results", tmp_path / "results", *CPU]
    environment = os.environ | {MARK: mark, "PREFECT_API_URL": api, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([*COMMAND, *words], env=environment, stdout=subprocess.PIPE, text=True) as run:
        assert any(line.startswith("[1/2]") for line in run.stdout)
        assert any(tmp_path.glob("tt-sceneseg-commits-*"))
        run.send_signal(signal.SIGKILL)
    assert_gone(mark)
    killed = load(tmp_path / "results")
    assert not any(tmp_path.glob("tt-sceneseg-commits-*"))
    assert snapshot(mine) == before
    assert list(killed["status"]) == ["passed"] * 2 + ["not_run"] * 2

    commit(mine, WRONG)
    (tmp_path / "go").touch()
    status, rows, _ = night(probe, resume=killed["run_id"].iloc[0])
    assert status == 0
    assert set(rows["git_commit"]) == {tested}
    assert set(rows["git_branch"]) == {"main"}


@pytest.mark.long
def test_a_ref_s_run_of_earlier_failures_can_be_resumed_though_it_asked_for_frames_late(night, tmp_path):
    probe = probe_file(repository(tmp_path / "mine"), ASKS_LATE)
    tested = commit(probe.parent)
    failed_in = night(probe)[1]["run_id"].iloc[0]
    run_id = night(probe, ref="main", failed_in=failed_in)[1]["run_id"].iloc[0]
    manifest = json.loads((tmp_path / "results" / "runs" / run_id / "manifest.json").read_text())
    assert "samples" in manifest["fingerprint"]
    assert [manifest["options"][name] for name in ("probe", "ref", "failed_in")] == [[str(probe)], tested, failed_in]
    status, rows, _ = night(probe, resume=run_id)
    assert (status, rows.loc[("a", "kernel"), "failed_check"]) == (1, "accuracy")


@pytest.mark.long
@pytest.mark.parametrize("ref", ["HEAD", "f71a37b"])
def test_a_flag_with_its_default_value_goes_before_the_earlier_run_s_at_a_ref(night, checkout, ref):
    probe = probe_file(checkout / "mine.py", "Double.reference = lambda self, x: 3 * x.astype(np.float64)")
    git(checkout, "switch", "--detach", ref)
    commit(checkout)
    failed_in = night(probe, seed=5, timeout=500)[1]["run_id"].iloc[0]
    _, rows, _ = night(probe, ref="HEAD", failed_in=failed_in, seed=0)
    assert set(rows["seed"]) == {0}
    assert "--timeout 500" in rows["reproduce"].iloc[0]
    assert set(rows["schema_version"]) == {2 if ref == "f71a37b" else VERSION}


@pytest.mark.long
@pytest.mark.parametrize(
    ("good", "bad", "guilty"), [(RIGHT, WRONG, 11), (slowed(5), slowed(25), 4)], ids=["wrong", "slow"]
)
def test_bisect_in_sixteen_commits_of_which_one_does_not_import(tmp_path, good, bad, guilty):
    probe = repository(tmp_path, good)
    kernels = {index: bad if index >= guilty else good for index in range(1, 16)}
    kernels[8] = BROKEN  # the first that is tried
    commits = [git(tmp_path, "rev-parse", "HEAD")]
    commits += [commit(tmp_path, kernel) for kernel in kernels.values()]
    status, output = command("bisect", commits[0], "main", "--probe", probe, "--variant", "kernel")
    *_, measured, last = output.splitlines()
    assert status == 0, output
    assert commits[guilty] in last
    assert int(measured.split()[1]) <= 8
    assert f"{commits[8][:10]} is skipped" in output
    assert not any(f"{commits[8][:10]} is {word}" in output for word in ("good", "bad"))


@pytest.mark.long
def test_bisect_says_so_when_the_commit_before_cannot_run(tmp_path):
    probe = repository(tmp_path)
    broken = commit(tmp_path, BROKEN)
    bad = commit(tmp_path, WRONG)
    status, output = command("bisect", "main~2", "main", "--probe", probe)
    last = output.splitlines()[-1]
    assert status == 3
    assert broken[:10] in last
    assert bad in last
    assert f"{broken[:10]} is skipped" in output


@pytest.mark.long
@pytest.mark.parametrize("release", ["a1ede8a", "f71a37b"])
def test_the_built_in_probes_of_an_old_release_are_compared_with_a_changed_checkout(checkout, release):
    kernel = checkout / "tt_sceneseg" / "tt" / "se" / "kernel.py"
    kernel.write_text(kernel.read_text() + "SEKernel.on_torch = lambda self, x: 0 * x\n")
    selection = ["--probe", "se", "--case", "c32_s8", "--variant", "kernel"]
    status, output = command("compare", release, *selection, "--budget", 0)
    assert status == 1, output
    assert "worse se c32_s8 kernel passed → failed" in " ".join(output.split())


@pytest.mark.long
@pytest.mark.parametrize("started_from", ["HEAD", "f71a37b"])
def test_the_last_release_and_this_code_can_each_start_the_other(checkout, started_from):
    newest = git(checkout, "rev-parse", "HEAD")
    git(checkout, "switch", "--detach", started_from)
    words = ["compare", "f71a37b", newest, "--probe", "se", "--case", "c32_s8", "--variant", "kernel", *CPU]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    process = subprocess.run([*COMMAND, *words], env=environment, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout + process.stderr
    assert "same se c32_s8 kernel" in " ".join(process.stdout.split())
