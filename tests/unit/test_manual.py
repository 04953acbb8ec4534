"""The manual's code runs, and what it names exists."""

import re
import shutil

import pytest
import typer
from support import DATA, EXAMPLES, ROOT
from support.manual import PAGES, snippets

from flows.cli import app
from tt_sceneseg.results.store import schema

DOCS = ROOT / "docs"


@pytest.mark.usefixtures("context")
@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page)], ids=lambda page: page.name)
def test_every_python_snippet_runs(page, tmp_path, monkeypatch):
    shutil.copytree(DATA / "v1", tmp_path / "data" / "results")
    (tmp_path / "examples").symlink_to(EXAMPLES)
    (tmp_path / "tt_sceneseg").symlink_to(ROOT / "tt_sceneseg")
    monkeypatch.chdir(tmp_path)
    names = {}
    for snippet in snippets(page):
        exec(snippet, names)
        assert "answer" not in names or len(names.pop("answer")) > 0, snippet


def test_every_column_command_and_flag_is_named():
    text = (DOCS / "results.md").read_text() + re.sub(r"\| `(\w+)`", r"`check_\1`", (DOCS / "checks.md").read_text())
    assert [name for table in schema.TABLES.values() for name in table.names if f"`{name}`" not in text] == []
    commands, text = typer.main.get_command(app).commands, (DOCS / "interface.md").read_text()
    flags = {flag for each in commands.values() for option in each.params for flag in option.opts if flag[0] == "-"}
    assert [name for name in (*commands, *flags) if not re.search(rf"[` ]{name}[` ]", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], target
