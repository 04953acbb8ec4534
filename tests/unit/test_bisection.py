"""`bisect` and `compare` on real histories, with scripted runs in place of measurements."""

import pytest
from support.repositories import commit, git, scripted_run, store_run

from tt_sceneseg.commits import old_releases
from tt_sceneseg.commits.answer import Lack
from tt_sceneseg.commits.bisection import bisect
from tt_sceneseg.commits.trees import Trees
from tt_sceneseg.commits.turns import compare
from tt_sceneseg.harness.options import Options, Patience
from tt_sceneseg.system.errors import InputError

PASSES = {"check_accuracy": True}
WRONG = {"status": "failed", "failed_check": "accuracy", "check_accuracy": False}
NAN = {"status": "failed", "failed_check": "finite", "check_accuracy": False}
OVERWRITES = {"status": "failed", "failed_check": "inputs_unchanged", "check_accuracy": True}
RACES = {"check_races": True}
HANGS = {"status": "hung"}
CRASHES = {"status": "crashed"}
PADDING = "".join(f"# Line {number} of what a rename keeps.\n" for number in range(20))


class History:
    """A repository whose probe file is a script for `scripted_run`."""

    def __init__(self, folder):
        self.folder = folder
        self.probe = "p.py"
        folder.mkdir()
        git(folder, "init", "-b", "main")

    def commit(self, **cases):
        (self.folder / self.probe).write_text(f"{PADDING}{cases!r}\n")
        return commit(self.folder)

    def line(self, *rows):
        return [self.commit(a=row) for row in rows]

    def rename(self, name):
        git(self.folder, "mv", self.probe, name)
        self.probe = name
        return commit(self.folder)

    def merge(self, branch, row):
        git(self.folder, "switch", "main")
        git(self.folder, "merge", "--no-ff", "--no-commit", "--strategy=ours", branch)
        return self.commit(a=row)

    def options(self, probes=(), **selection):
        paths = [str(self.folder / name) for name in probes or [self.probe]]
        return Options(backend="cpu", weights="seeded", probe=paths, results=str(self.folder / "results"), **selection)

    def bisect(self, good, **selection):
        return bisect(good, "main", self.options(**selection), Patience(), say=str)

    def compare(self, base, head="main", **selection):
        return compare(base, head, self.options(**selection), Patience(), say=str)


@pytest.fixture
def history(tmp_path, monkeypatch):
    monkeypatch.setattr(Trees, "run", scripted_run)
    return History(tmp_path / "repository")


def work(macs, programs):
    return {"floor_ns": 1, "macs": macs, "programs": programs}


def assert_confirmed(culprit, commit_id):
    assert str(culprit).startswith(f"First bad commit: {commit_id}")
    assert culprit.exit_status == 0


@pytest.mark.parametrize(
    ("rows", "guilty"),
    [
        ([PASSES, PASSES, HANGS, PASSES, WRONG], 4),
        ([PASSES, PASSES, NAN, PASSES, WRONG], 4),
        ([PASSES, OVERWRITES, OVERWRITES, WRONG, WRONG], 3),
        ([PASSES, WRONG, WRONG, HANGS, HANGS], 3),
        ([PASSES, PASSES, CRASHES, PASSES, HANGS], 4),
        ([PASSES, PASSES, {}, {}], 2),
        ([{"time": 100}, {"time": 100}, {"time": 200}, {"time": 200}], 2),
        ([{"programs": 1}, {"programs": 2}, {"programs": 2}], 1),
        ([{"time": time} for time in (100, 100, 110, 1000, 1000)], 3),
        ([{"max_abs_err": error} for error in (1e-4, 1e-4, 2e-4, 1e-2, 1e-2)], 3),
        ([{"max_abs_err": 1e-4}] * 2 + [WRONG | {"max_abs_err": 1}, {"max_abs_err": 1e-4}, {"max_abs_err": 1e-3}], 4),
        ([work(1, 1)] * 2 + [work(1, 2), work(1, 1), work(2, 1)], 4),
        ([PASSES | RACES] * 2 + [RACES, PASSES | RACES, PASSES], 4),
    ],
)
def test_only_the_symptom_that_is_sought_makes_a_commit_bad(history, rows, guilty):
    commits = history.line(*rows)
    assert_confirmed(history.bisect(commits[0]), commits[guilty])


def test_a_parent_whose_hang_may_hide_the_symptom_leaves_the_answer_open(history):
    good, hung, wrong = history.line(PASSES, HANGS, WRONG)
    culprit = history.bisect(good)
    assert (culprit.commit, culprit.skipped, culprit.exit_status) == (wrong, [hung], 3)


def test_a_wrong_result_is_sought_before_another_case_s_slowdown(history):
    good = history.commit(a=PASSES, b={"time": 100})
    history.commit(a=PASSES, b={"time": 200})
    wrong = history.commit(a=WRONG, b={"time": 200})
    assert_confirmed(history.bisect(good), wrong)


@pytest.mark.parametrize("named", ["p.py", "r.py"])
def test_a_renamed_probe_is_followed(history, named):
    good, wrong = history.line(PASSES, WRONG)
    history.rename("q.py")
    history.rename("r.py")
    assert_confirmed(history.bisect(good, probes=[named]), wrong)


@pytest.mark.parametrize("selection", [{}, {"case": ["old"]}, {"case": ["new"]}])
def test_a_commit_that_only_renames_a_case_is_not_confirmed(history, selection):
    good = history.commit(old=PASSES)
    history.commit(old=WRONG)
    history.commit(new=WRONG)
    culprit = history.bisect(good, **selection)
    assert culprit.exit_status == 3
    assert "may only have renamed" in str(culprit)


def test_a_rename_that_git_does_not_see_is_not_confirmed(history):
    good, _wrong = history.line(PASSES, WRONG)
    (history.folder / "p.py").unlink()
    (history.folder / "q.py").write_text(repr({"a": WRONG}))
    commit(history.folder)
    assert history.bisect(good, probes=["q.py"]).exit_status == 3


@pytest.mark.parametrize("cases", [{"a": PASSES, "b": PASSES, "new": WRONG}, {"a": PASSES}, {"a": PASSES, "c": WRONG}])
def test_a_commit_that_adds_a_wrong_case_or_removes_one_is_confirmed(history, cases):
    good = history.commit(a=PASSES, b=PASSES)
    history.commit(a=PASSES, b=PASSES)
    guilty = history.commit(**cases)
    history.commit(**cases)
    assert_confirmed(history.bisect(good), guilty)


def test_a_side_branch_with_a_fault_from_before_the_good_commit_is_not_blamed(history):
    history.line(WRONG)
    git(history.folder, "switch", "-c", "side")
    history.line(WRONG, WRONG, WRONG, WRONG, WRONG)
    git(history.folder, "switch", "main")
    (good,) = history.line(PASSES)
    history.merge("side", PASSES)
    guilty, _ = history.line(WRONG, WRONG)
    assert_confirmed(history.bisect(good), guilty)


@pytest.mark.parametrize(
    ("at_fork", "on_side", "guilty"),
    [(PASSES, [PASSES, WRONG, WRONG], 1), (PASSES, [PASSES, PASSES], "merge"), (WRONG, [WRONG, WRONG], "merge")],
)
def test_the_guilty_merge_is_searched(history, at_fork, on_side, guilty):
    history.line(at_fork)
    git(history.folder, "switch", "-c", "side")
    commits = dict(enumerate(history.line(*on_side)))
    git(history.folder, "switch", "main")
    good, _ = history.line(PASSES | {"note": "another commit than the side branch's"}, PASSES)
    commits["merge"] = history.merge("side", WRONG)
    history.line(WRONG)
    assert_confirmed(history.bisect(good), commits[guilty])


def test_the_good_commit_may_be_on_a_merged_branch(history):
    history.line(WRONG)
    git(history.folder, "switch", "-c", "fix")
    (good,) = history.line(PASSES)
    git(history.folder, "switch", "main")
    history.line(WRONG, WRONG, WRONG)
    history.merge("fix", PASSES)
    (guilty,) = history.line(WRONG)
    assert_confirmed(history.bisect(good), guilty)


def test_a_shallow_clone_is_named_as_one(history, tmp_path):
    history.line(PASSES)
    git(history.folder, "branch", "good")
    history.line(PASSES, WRONG)
    git(tmp_path, "clone", "--depth=1", "--no-single-branch", f"file://{history.folder}", "shallow")
    history.folder = tmp_path / "shallow"
    with pytest.raises(InputError, match="this clone is shallow"):
        history.bisect("origin/good")


@pytest.mark.parametrize(
    ("selection", "named"),
    [
        ({"probes": ["p.py", "nosuch.py"]}, "probe '.*nosuch.py'"),
        ({"probes": ["nosuch.py"], "case": ["a"]}, "probe '.*nosuch.py'"),
        ({"case": ["a", "typo"]}, "case 'typo'"),
        ({"variant": ["kernel", "typo"]}, "variant 'typo'"),
    ],
)
def test_a_name_that_neither_side_has_is_refused(history, selection, named):
    good, _ = history.line(PASSES, WRONG)
    row = {"probe": "p", "case": "a", "variant": "kernel", "status": "passed", "backend": "cpu"}
    runs = [store_run(history.options().root, [row]) for _ in range(2)]
    for search, ends in ((history.compare, [good]), (history.bisect, [good]), (history.compare, runs)):
        with pytest.raises(InputError, match=f"neither side has the {named}"):
            search(*ends, **selection)


def test_a_probe_that_head_has_renamed_is_worse_by_its_old_name_and_followed_by_its_new(history):
    (base,) = history.line({"time": 100})
    history.rename("q.py")
    assert history.compare(base, probes=["p.py"]).verdict == "WORSE: 1 worse"
    assert history.compare(base).verdict == "SAME: 1 same"
    history.line({"time": 2600})
    assert history.compare(base).verdict == "WORSE: 1 worse"


def test_a_comparison_has_the_refs_as_they_were_named(history):
    base, head = history.line(PASSES, PASSES)
    result = history.compare("main~1")
    assert (result.title, result.base_commit, result.head_commit) == ("main~1 → main", base, head)
    assert history.compare("main", None).title == "main → the working tree"


@pytest.mark.parametrize(
    ("output", "what", "name"),
    [
        ("error: unknown case 'c7'; the chosen probes have: c8", "case", "c7"),
        ('error: unknown variant "it\'s"; the chosen probes have: stock', "variant", "it's"),
        ("error: unknown probe 'fold': give one of se, stem, or a .py file", "probe", "fold"),
        ("warning: x\nerror: probe file /a b/p.py does not exist", "probe", "/a b/p.py"),
        ("│ No such option: --variant (Possible options: --case) │", "flag", "--variant"),
    ],
)
def test_the_messages_of_old_releases_are_understood(output, what, name):
    assert old_releases.answer_in(output).lacks == [Lack(what=what, name=name)]


def test_every_commit_runs_the_earlier_case_that_a_failure_needs(history, monkeypatch):
    chosen = []

    def run(trees, tree, options, steps):
        chosen.append(set(options.case))
        scripted_run(trees, tree, options, steps)

    monkeypatch.setattr(Trees, "run", run)
    after_first = WRONG | {"reproduce_cases": '[["p", "first"], ["p", "a"]]'}
    commits = [history.commit(first={}, other={}, a=row) for row in (PASSES, PASSES, after_first, after_first)]
    assert_confirmed(history.bisect(commits[0]), commits[2])
    assert chosen[:2] == [set(), set()]
    assert chosen[2:] == [{"first", "a"}] * len(chosen[2:])


def test_the_rewrites_that_an_older_release_adds_to_any_scan_are_not_missed(history):
    base = history.commit(a={}, layout={"probe": "scan"})
    history.commit(a={})
    assert history.compare(base, scan=5).exit_status == 0
