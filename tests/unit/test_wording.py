"""What the terminal and the Markdown say of a run."""

import random
import shlex
import subprocess

import pytest
from support.stored_runs import store, timed_pair

from flows.common import display, next_command
from tt_sceneseg.harness.options import Options
from tt_sceneseg.results.analysis.verdict import tally
from tt_sceneseg.results.render import markdown, proof, run_wording, wording

STAND_IN = {"weights_source": "seeded", "weights_hash": "a", "channel_order": "bgr"}
TRAINED = STAND_IN | {"weights_source": "hub"}


def test_the_tally_and_the_reasons_lead_with_what_failed(tmp_path):
    statuses = ["passed", "passed", "not_run", "unsupported", "unsupported", "hung", "failed"]
    assert tally(statuses) == "1 failed, 1 hung, 1 not run, 2 unsupported, 2 passed"
    rows = [{"case": f"c{index}", "status": status} for index, status in enumerate(statuses)]
    reasons = run_wording.trouble(store(tmp_path, rows).run)
    assert [reason.line.split()[1] for reason in reasons] == ["c6", "c5", "c2", "c3"]


def test_two_times_give_the_ratio_that_stands_beside_them():
    def nanoseconds(written):
        figure, unit = written.split()
        return float(figure) * {"µs": 1e3, "ms": 1e6, "s": 1e9}[unit]

    rng = random.Random(0)
    for _ in range(1000):
        ours = 10 ** rng.uniform(2, 10)
        stock = ours * 10 ** rng.uniform(-2.5, 2.5)
        divided = nanoseconds(wording.duration(stock, "ns")) / nanoseconds(wording.duration(ours, "ns"))
        written = wording.ratio(stock / ours)
        last_digit = 10 ** -len(written.partition(".")[2])
        assert abs(divided - float(written)) <= 1.5 * last_digit
        assert divided == pytest.approx(float(written), rel=0.006)


@pytest.mark.parametrize(
    ("rows", "ending"),
    [
        ([{}, {"case": "b"}], "(times are on the card)."),
        ([{}, {"case": "b"} | STAND_IN], "with STAND-IN weights, not the trained network."),
        ([{}, {"case": "b"} | TRAINED], "with the given weights."),
    ],
)
def test_weights_are_named_if_any_row_used_them(tmp_path, rows, ending):
    assert run_wording.setting(store(tmp_path, rows).run).endswith(ending)


@pytest.mark.parametrize("cases", [1, display.SMALL_RUN])
@pytest.mark.parametrize(("backend", "is_shown"), [("cpu", False), ("card", True)])
def test_only_a_devices_times_are_shown_as_a_speed_up(tmp_path, capsys, cases, backend, is_shown):
    rows = [row for index in range(cases) for row in timed_pair(0.5, case=f"c{index}")]
    review = store(tmp_path, rows, backend=backend)
    display.show_verdict(review, Options())
    for said in (capsys.readouterr().out, markdown.of_run(review, history=True), markdown.every_row(review)):
        assert ("0.500x" in said) == is_shown
        assert ("speed-up" in said) == is_shown
    assert ("host time" in markdown.every_row(review)) != is_shown


@pytest.mark.parametrize(
    ("backend", "rows", "said", "not_said"),
    [
        ("cpu", timed_pair(2), ["both rows are right", "the C++ kernels (none was compiled)"], "weights"),
        ("sim", [STAND_IN], ["C++ compiled and run", "speed on a card", "trained weights"], "none was compiled"),
        ("card", timed_pair(2, **TRAINED), ["on a card."], "says nothing"),
        ("card", [{"note": "races were not checked"}], ["nothing was timed", "could not run on 1 row"], "weights"),
        ("card", [{"status": "failed"}, {"case": "b"}], ["1 row of 2 is right", "1 row failed"], "all"),
        ("sim", [{"status": "unsupported"}], ["no row right", "the 1 row that it could not measure"], "compiled"),
    ],
)
def test_the_proof_is_computed_from_the_rows(tmp_path, backend, rows, said, not_said):
    summary = proof.summary(store(tmp_path, rows, backend=backend).run)
    assert [words for words in said if words not in summary] == []
    assert not_said not in summary


@pytest.mark.parametrize(
    ("columns", "history", "command"),
    [
        ({"backend": "cpu"}, True, "make run SIM=1 ARGS='--probe se --smallest'"),
        ({"backend": "sim"}, False, "tt-sceneseg check --backend card --probe se --smallest"),
        (STAND_IN, True, "tt-sceneseg run --backend card --probe se --smallest --weights hub"),
        (TRAINED, True, "tt-sceneseg run --backend card --probe se --smallest --seed 1"),
        ({"status": "hung"}, True, "tt-sceneseg run --failed-in 20260101T020000Z-abcdef"),
        ({"status": "failed"}, False, "tt-sceneseg run --probe mine.py"),
    ],
)
def test_one_command_proves_more(tmp_path, columns, history, command):
    options = Options(probe=["se"], smallest=True, table=True)
    assert next_command.after(store(tmp_path, [columns]), options, history).command == command


def test_a_run_that_fails_only_by_a_regression_is_not_sent_to_failed_in(tmp_path):
    store(tmp_path, [{"programs": 1}])
    review = store(tmp_path, [{"programs": 2}], night=1, fail_on_regression=True)
    following = next_command.after(review, Options(results=str(tmp_path)), history=True)
    assert following.command == f"tt-sceneseg changes --results {tmp_path}"


def test_an_awkward_path_comes_whole_through_the_shell_and_make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Makefile").write_text("run:\n\t@printf '%s\\n' $(ARGS)\n")
    review = store(tmp_path / "results", [{}], backend="cpu")
    command = next_command.after(review, Options(probe=["it's $my probe.py"]), history=True).command
    words = subprocess.check_output([*shlex.split(command), "--no-print-directory"], text=True).splitlines()
    assert words == ["--probe", f"{tmp_path}/it's $my probe.py"]


def test_a_run_ends_with_its_proof_and_then_its_files(tmp_path, capsys):
    display.conclude(store(tmp_path, [{}], backend="cpu"), Options())
    starts = [line.split()[0] for line in capsys.readouterr().out.splitlines()[-5:]]
    assert starts == ["This", "To", "make", "Report:", "Results:"]
