import pytest
from support.repositories import WRONG, commit, git, repository, snapshot

from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.git import DETACHED, Repository


@pytest.fixture
def clone(tmp_path):
    repository(tmp_path / "origin")
    git(tmp_path, "clone", "origin", "clone")
    return Repository(tmp_path / "clone")


@pytest.mark.parametrize("ref", ["main", "origin/main", "refs/remotes/origin/main"])
def test_a_branch_is_where_the_remote_has_it_now_and_no_ref_moves(clone, tmp_path, ref):
    newest, before = commit(tmp_path / "origin", WRONG), snapshot(clone.root)
    assert clone.fetch(ref) == (newest, "main")
    clone.export(newest, tmp_path / "tree")
    assert (tmp_path / "tree" / "kernels.py").read_text() == WRONG and snapshot(clone.root) == before


def test_new_branches_tags_and_hashes_are_fetched_and_local_names_work(clone, tmp_path):
    first, origin = clone.resolve("HEAD"), tmp_path / "origin"
    git(origin, "switch", "-c", "topic/a")
    unnamed = commit(origin)
    assert clone.fetch(unnamed) == (unnamed, DETACHED)
    newest = commit(origin)
    git(origin, "tag", "-m", "", "v1")
    git(clone.root, "branch", "only-here")
    assert [clone.fetch(ref) for ref in ("topic/a", "v1", "only-here", "HEAD", first[:8])] == [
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
