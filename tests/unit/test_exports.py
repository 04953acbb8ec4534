"""The files of `--junit` and `--markdown`."""

import errno
import shlex
import subprocess

import pytest
from junitparser import Error, Failure, JUnitXml, Skipped
from support.stored_runs import store

from tt_sceneseg.results.render import junit, markdown
from tt_sceneseg.results.render.exports import Exports
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError


class Verdict(Exception):
    pass


@pytest.fixture
def exports(tmp_path):
    """Both files, as an earlier run that passed left them."""
    exports = Exports(str(tmp_path / "junit.xml"), str(tmp_path / "summary.md"))
    write(exports, store(tmp_path / "earlier", [{}]))
    return exports


def write(exports, review):
    exports.write(junit.of_run(review), markdown.of_run(review, history=False))


def results_in(tmp_path):
    suites = JUnitXml.fromfile(str(tmp_path / "junit.xml"))
    return [result for suite in suites for test in suite for result in test.result]


def summary_in(tmp_path):
    return (tmp_path / "summary.md").read_text()


def test_the_text_of_a_failure_an_error_and_a_skip_has_the_reason(exports, tmp_path):
    rows = [
        {"case": "a", "status": "failed", "failed_check": "accuracy", "reason": "off by 2"},
        {"case": "b", "status": "hung", "reason": "no answer"},
        {"case": "c", "status": "unsupported", "reason": "no such op"},
    ]
    write(exports, store(tmp_path / "results", rows, backend="sim"))
    assert [(type(result), result.text) for result in results_in(tmp_path)] == [
        (Failure, "tt-sceneseg check --reported 'accuracy: off by 2' --probe mine.py"),
        (Error, "tt-sceneseg check --reported 'hung: no answer' --probe mine.py"),
        (Skipped, "tt-sceneseg check --reported 'unsupported: no such op' --probe mine.py"),
    ]


@pytest.mark.parametrize(
    ("reason", "is_verbatim"),
    [
        ("the output's bits changed; 3 > 2 (or *)", True),
        ('"$HOME" `date` \\ $(date) !!', True),
        ("it's $(echo hit) `echo hit`", False),
        ('it\'s "; echo hit; "', False),
        ("it's \\", False),
        ("one\necho hit", False),
    ],
)
def test_a_shell_takes_any_reason_as_one_word(reason, is_verbatim, exports, tmp_path):
    write(exports, store(tmp_path / "results", [{"status": "hung", "reason": reason}]))
    [result] = results_in(tmp_path)
    printing = result.text.replace("tt-sceneseg", r"printf '%s\n'", 1)
    words = subprocess.run(["sh", "-c", printing], capture_output=True, text=True, check=True).stdout.splitlines()
    assert words == ["check", "--reported", "hung: " + reason.replace("\n", " "), "--probe", "mine.py"]
    assert words == shlex.split(result.text)[1:]
    assert (reason in result.text) == is_verbatim


def test_an_incomplete_run_has_an_error_though_every_row_passed(exports, tmp_path):
    write(exports, store(tmp_path / "results", [{}], run_complete=False))
    [result] = results_in(tmp_path)
    assert isinstance(result, Error)
    assert "incomplete" in result.text


def test_an_earlier_pass_is_gone_before_the_work_starts(exports, tmp_path):
    with exports.guarded():
        assert [type(result) for result in results_in(tmp_path)] == [Error]
        assert summary_in(tmp_path).startswith("## NOT FINISHED")
        write(exports, store(tmp_path / "results", [{}]))
    assert results_in(tmp_path) == []
    assert summary_in(tmp_path).startswith("## PASSED")


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (InputError("unknown probe"), "unknown probe"),
        (KeyboardInterrupt(), "it was stopped"),
        (ValueError("a bug"), "ValueError: a bug"),
    ],
)
def test_an_error_replaces_even_a_pass_that_was_just_written(exports, tmp_path, error, cause):
    with pytest.raises(type(error)), exports.guarded(Verdict):
        write(exports, store(tmp_path / "results", [{}]))
        raise error
    assert [result.text for result in results_in(tmp_path)] == [f"did not finish: {cause}"]
    assert summary_in(tmp_path) == f"## NOT FINISHED\n\nThe command did not finish: {cause}\n"


def test_an_exception_that_only_carries_the_verdict_keeps_the_result(exports, tmp_path):
    with pytest.raises(Verdict), exports.guarded(Verdict):
        write(exports, store(tmp_path / "results", [{"status": "failed"}]))
        raise Verdict
    assert [type(result) for result in results_in(tmp_path)] == [Failure]


def test_a_file_that_cannot_be_written_does_not_spare_the_other(exports, tmp_path):
    with Exports(str(tmp_path), exports.markdown_file).guarded():
        assert summary_in(tmp_path).startswith("## NOT FINISHED")


def test_on_a_full_disk_the_earlier_pass_is_deleted(exports, tmp_path, monkeypatch):
    def full(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files, "replacing", full)
    with exports.guarded():
        assert not (tmp_path / "junit.xml").exists()
        assert not (tmp_path / "summary.md").exists()
