"""What refs mean, and what a commit's files are."""

import pytest
from support.repositories import RIGHT, WRONG, add_submodule, commit, git, repository, snapshot

from tt_sceneseg.commits.exports import export
from tt_sceneseg.commits.repositories import repository_of
from tt_sceneseg.harness.options import Options
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.git import DETACHED, Repository


@pytest.fixture
def clone(tmp_path):
    repository(tmp_path / "origin")
    git(tmp_path, "clone", "origin", "clone")
    return Repository(tmp_path / "clone")


@pytest.mark.parametrize("ref", ["main", "origin/main", "refs/remotes/origin/main"])
def test_a_branch_is_where_the_remote_has_it_now_and_no_ref_moves(clone, tmp_path, ref):
    newest = commit(tmp_path / "origin", WRONG)
    before = snapshot(clone.root)
    assert clone.fetch(ref) == (newest, "main")
    export(clone, newest, tmp_path / "tree")
    assert (tmp_path / "tree" / "kernels.py").read_text() == WRONG and snapshot(clone.root) == before


def test_new_branches_tags_and_hashes_are_fetched_and_local_names_work(clone, tmp_path):
    first = clone.resolve("HEAD")
    origin = tmp_path / "origin"
    git(origin, "switch", "-c", "topic/a")
    unnamed = commit(origin)
    assert clone.fetch(unnamed) == (unnamed, DETACHED)
    newest = commit(origin)
    git(origin, "tag", "-m", "", "v1")
    git(clone.root, "branch", "only-here")
    with pytest.warns(UserWarning, match="testing the local branch only-here"):
        fetched = [clone.fetch(ref) for ref in ("topic/a", "v1", "only-here", "HEAD", first[:8])]
    assert fetched == [
        (newest, "topic/a"),
        (newest, DETACHED),
        (first, "only-here"),
        (first, "main"),
        (first, DETACHED),
    ]


def test_unpushed_commits_are_pointed_out_and_a_lost_remote_is_an_error(clone, tmp_path):
    commit(clone.root)
    with pytest.warns(UserWarning, match="lacks commits of the local main"):
        clone.fetch("main")
    (tmp_path / "origin").rename(tmp_path / "gone")
    with pytest.raises(InputError, match="cannot fetch 'main' from origin"):
        clone.fetch("main")


@pytest.mark.parametrize(
    "ref",
    [
        "nowhere",
        "--all",
        "--upload-pack=touch ran",
        "origin/--upload-pack=touch ran",
        "^main",
        "a\0b",
        "",
        "HEAD:mine.py",
        "main..main",
        "*",
    ],
)
def test_a_ref_is_text(clone, ref):
    for find in (clone.resolve, clone.fetch):
        with pytest.raises(InputError, match="unknown ref"):
            find(ref)
    assert not (clone.root / "ran").exists()


def test_results_do_not_make_a_tree_dirty_and_new_code_does(clone):
    (clone.root / "run.parquet").touch()
    assert not clone.is_dirty(clone.root)
    (clone.root / "helper.py").touch()
    assert clone.is_dirty(clone.root)


@pytest.mark.parametrize("name", ["main", "origin/main"])
def test_a_branch_goes_before_a_tag_of_its_name(clone, tmp_path, name):
    old = clone.resolve("HEAD")
    middle = commit(tmp_path / "origin")
    newest = commit(tmp_path / "origin")
    git(clone.root, "pull")
    git(clone.root, "tag", name, old)
    for ref, meant in ((name, newest), (f"{name}~1", middle), (f"{name}^", middle)):
        with pytest.warns(UserWarning, match=f"the tag is tags/{name}"):
            assert clone.resolve(ref) == meant
    with pytest.warns(UserWarning, match="ambiguous"):
        assert clone.fetch(name) == (newest, "main")
    assert clone.resolve(f"tags/{name}") == old
    assert clone.fetch(f"tags/{name}") == (old, DETACHED)


def test_a_tag_does_not_hide_a_branch_that_only_the_remote_has(clone, tmp_path):
    git(clone.root, "tag", "release")
    git(tmp_path / "origin", "switch", "-c", "release")
    newest = commit(tmp_path / "origin")
    with pytest.warns(UserWarning, match="ambiguous"):
        assert clone.fetch("release") == (newest, "release")


def test_a_tag_is_where_the_remote_has_moved_it_and_can_be_tested_offline(clone, tmp_path):
    old = clone.resolve("HEAD")
    git(clone.root, "tag", "nightly")
    newest = commit(tmp_path / "origin")
    git(tmp_path / "origin", "tag", "nightly")
    assert clone.fetch("nightly") == (newest, DETACHED)
    (tmp_path / "origin").rename(tmp_path / "gone")
    with pytest.warns(UserWarning, match="testing the local tag"):
        assert clone.fetch("nightly") == (old, DETACHED)


@pytest.mark.parametrize(
    ("ref", "steps"),
    [
        ("topic", []),
        ("origin/topic", []),
        ("topic", ["switch topic"]),
        ("refs/heads/topic", ["switch topic"]),
        ("topic", ["switch topic", "fetch --prune"]),
        ("topic", ["branch --no-track topic origin/topic"]),
        ("topic", ["tag topic"]),
        ("mine", ["switch -c mine origin/topic", "fetch --prune"]),
    ],
)
def test_a_branch_that_the_remote_has_deleted_is_refused(clone, tmp_path, ref, steps):
    git(tmp_path / "origin", "branch", "topic")
    git(clone.root, "fetch")
    git(tmp_path / "origin", "branch", "-D", "topic")
    for step in steps:
        git(clone.root, *step.split())
    with pytest.raises(InputError, match="origin no longer has topic"):
        clone.fetch(ref)


def test_a_ref_beyond_a_shallow_clone_says_so(tmp_path):
    repository(tmp_path / "origin")
    commit(tmp_path / "origin")
    git(tmp_path, "clone", "--depth=1", f"file://{tmp_path}/origin", "clone")
    with pytest.raises(InputError, match="shallow"):
        Repository(tmp_path / "clone").resolve("HEAD~1")


@pytest.fixture
def nested(tmp_path):
    """`top` has the submodule `lib`, which has `inner`. The newest commit of each makes the innermost kernel wrong."""
    for name in ("top", "lib", "inner"):
        repository(tmp_path / name)
    add_submodule(tmp_path / "lib", tmp_path / "inner")
    add_submodule(tmp_path / "top", tmp_path / "lib")
    git(tmp_path, "clone", "--recurse-submodules", "top", "clone")
    commit(tmp_path / "inner", WRONG)
    for outer, inner in (("lib", "inner"), ("top", "lib")):
        git(tmp_path / outer / inner, "pull", "origin", "main")
        commit(tmp_path / outer)
    return Repository(tmp_path / "clone")


@pytest.mark.parametrize("is_checked_out", [True, False])
def test_a_commit_has_its_nested_submodules_as_recorded_and_they_are_fetched(nested, tmp_path, is_checked_out):
    if not is_checked_out:
        git(nested.root, "submodule", "deinit", "--all")
    before = snapshot(nested.root)
    for commit_id, kernel in ((nested.fetch("main").commit, WRONG), (nested.resolve("HEAD"), RIGHT)):
        assert "lib/inner/kernels.py" in export(nested, commit_id, tmp_path / commit_id)
        assert (tmp_path / commit_id / "lib" / "inner" / "kernels.py").read_text() == kernel
    assert snapshot(nested.root) == before


def test_a_submodule_that_is_not_to_be_had_is_named(nested, tmp_path):
    (tmp_path / "inner").rename(tmp_path / "gone")
    with pytest.raises(InputError, match=r"submodule .*/lib/inner is missing: its commit"):
        export(nested, nested.fetch("main").commit, tmp_path / "tree")
    git(tmp_path, "clone", "top", "plain")
    with pytest.raises(InputError, match=r"submodule .*/lib is missing: it has not been cloned"):
        export(Repository(tmp_path / "plain"), "HEAD", tmp_path / "other")


def test_the_refs_of_a_probe_in_a_submodule_are_those_of_where_we_are(nested, tmp_path, monkeypatch):
    lib = Repository(nested.root / "lib")
    options = Options(probe=[str(lib.root / "mine.py")])
    for folder, meant in ((tmp_path, nested), (nested.root, nested), (lib.root, lib)):
        monkeypatch.chdir(folder)
        assert repository_of(options, "main") == meant
    monkeypatch.chdir(nested.root)
    assert repository_of(options, lib.resolve("HEAD")) == lib
    assert repository_of(Options(probe=[*options.probe, str(nested.root / "other.py")])) == nested


def test_a_link_leads_to_the_commit_s_own_file(clone, tmp_path):
    (tmp_path / "outside.txt").write_text("outside")
    links = {"absolute": clone.root / "kernels.py", "roundabout": "../clone/kernels.py", "out": "../outside.txt"}
    for name, target in links.items():
        (clone.root / name).symlink_to(target)
    tree = tmp_path / "exports" / "tree"
    export(clone, commit(clone.root), tree)
    (clone.root / "kernels.py").write_text(WRONG)
    assert [(tree / name).read_text() for name in links] == [RIGHT, RIGHT, "outside"]
