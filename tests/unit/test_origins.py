"""Each route by which code can be found, tried in a bare Python that starts as a commit's processes do.

The commit's kernels say `commit`, and the working tree's say `edited`.
"""

import json
import os
import py_compile
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest
from support.processes import until
from support.repositories import commit, git

from tt_sceneseg.commits import scratch
from tt_sceneseg.commits.exports import export
from tt_sceneseg.commits.startup import COPY_NAME, Startup
from tt_sceneseg.harness.options import Options
from tt_sceneseg.system.git import Repository

KERNELS = ("mine/__init__.py", "mine/part.py", "space/inner/__init__.py", "lib/helper.py", "k.h", "table.txt")
SHOW_MINE = "import mine, mine.part; print(mine.SAYS, mine.part.SAYS)"
FINDER = """
import sys
from importlib.util import spec_from_file_location
class Editable:
    def find_spec(name, path=None, target=None):
        return spec_from_file_location(name, {file!r}) if name == "mine" else None
sys.meta_path.{add}Editable)
"""
CHECK_KERNEL = f"""
from {COPY_NAME}.launches import check_kernel
from {COPY_NAME}.places import Path, Places
check_kernel(Places.from_environment(), *{{arguments}})
print("checked")
"""
LAUNCH = """
import ttnn
core = ttnn.CoreCoord(0, 0)
kernel = ttnn.KernelDescriptor(
    kernel_source=ROOT + "/k.h",
    source_type=ttnn.KernelDescriptor.SourceType.FILE_PATH,
    core_ranges=ttnn.CoreRangeSet([ttnn.CoreRange(core, core)]),
    config=ttnn.ReaderConfigDescriptor(),
    compile_time_args=[],
)
ttnn.generic_op([], ttnn.ProgramDescriptor([kernel], [], []))
"""


class Result(NamedTuple):
    output: str
    refusals: list[str]
    notes: list[str]


class Setup:
    """A repository with edits in its working tree, and a folder `site` that is on PYTHONPATH."""

    def __init__(self, folder):
        self.folder = folder
        self.root = folder / "repository"
        self.site = folder / "site"
        self.tree = folder / "tree"
        self.site.mkdir()
        write(self.root / "pyproject.toml", '[project]\nname = "my-kernels"\n')
        write(self.root / "same.h", "// never edited\n")
        write(self.root / "scripts" / "library.py", "SAYS = 'a script'\n")
        git(self.root, "init", "-b", "main")
        self._write_kernels("commit")
        self.paths = export(Repository(self.root), commit(self.root), self.tree)
        self._write_kernels("edited")

    def _write_kernels(self, word):
        for path in KERNELS:
            write(self.root / path, f"SAYS = {word!r}\n")

    def install_by(self, pth_line):
        write(self.site / "mine.pth", f"{pth_line}\n")
        write(self.site / "sitecustomize.py", f"import site; site.addsitedir({str(self.site)!r})")

    def run(self, code, tree=None, **options):
        options = Options(results=str(self.root / "results"), **options)
        startup = Startup(self.root, tree or self.tree, self.paths, options, Path(tempfile.mkdtemp(dir=self.folder)))
        command = [sys.executable, "-c", f"ROOT = {str(self.root)!r}\n{code}"]
        process = subprocess.run(
            command, env=os.environ | startup.variables(), cwd=self.folder, capture_output=True, text=True, check=False
        )
        assert startup.was_started, process.stderr
        return Result(process.stdout.strip(), startup.refusals, startup.notes)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def distribution(site, name, files, source=None):
    write(site / f"{name}-1.dist-info" / "RECORD", "".join(f"{file},,\n" for file in files))
    if source:
        write(site / f"{name}-1.dist-info" / "direct_url.json", json.dumps({"url": source.as_uri()}))


@pytest.fixture
def setup(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    return Setup(tmp_path)


def by_pth_path(setup, _monkeypatch):
    setup.install_by(setup.root)


def by_import_hook(setup, _monkeypatch):
    write(setup.site / "finder.py", FINDER.format(file=str(setup.root / "mine" / "__init__.py"), add="append("))
    distribution(setup.site, "my_kernels", ["finder.py", "mine.pth"], setup.root)
    setup.install_by("import finder")


def by_a_hook_that_goes_first(setup, _monkeypatch):
    write(setup.site / "sitecustomize.py", FINDER.format(file=f"{setup.root}/mine/__init__.py", add="insert(0, "))


def by_pythonpath(setup, monkeypatch):
    monkeypatch.chdir(setup.root)
    monkeypatch.setenv("PYTHONPATH", ".")


def by_a_link_from_outside(setup, _monkeypatch):
    (setup.site / "mine").symlink_to(setup.root / "mine")


def by_a_strict_editable_install(setup, _monkeypatch):
    links = setup.root / "build" / "editable" / "mine"
    links.mkdir(parents=True)
    for name in ("__init__.py", "part.py"):
        (links / name).symlink_to(setup.root / "mine" / name)
    setup.install_by(links.parent)


def by_a_bare_copy(setup, _monkeypatch):
    shutil.copytree(setup.root / "mine", setup.site / "mine")


def by_a_stale_install(setup, _monkeypatch):
    write(setup.site / "mine" / "__init__.py", "SAYS = 'stale'")
    distribution(setup.site, "another_name", ["mine/__init__.py"], setup.root)


def by_a_wheel_in_a_virtualenv_in_the_repository(setup, monkeypatch):
    site = setup.root / ".venv" / "site-packages"
    write(site / "mine" / "__init__.py", "SAYS = 'stale'")
    distribution(site, "my_kernels", ["mine/__init__.py"])
    monkeypatch.setenv("PYTHONPATH", str(site))


@pytest.mark.parametrize(
    "install",
    [
        by_pth_path,
        by_import_hook,
        by_a_hook_that_goes_first,
        by_pythonpath,
        by_a_link_from_outside,
        by_a_strict_editable_install,
        by_a_bare_copy,
        by_a_stale_install,
        by_a_wheel_in_a_virtualenv_in_the_repository,
    ],
)
def test_each_side_imports_its_own_package_however_that_is_installed(setup, monkeypatch, install):
    install(setup, monkeypatch)
    in_a_child = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {SHOW_MINE!r}])"
    assert setup.run(in_a_child) == ("commit commit", [], [])
    assert setup.run(SHOW_MINE, tree=setup.root) == ("edited edited", [], [])


@pytest.mark.parametrize(
    "code",
    [
        "sys.path.insert(0, ROOT + '/lib'); import helper as it",
        "sys.path.append(ROOT); import space.inner as it",
        "sys.path.append(ROOT); import os; os.rename(ROOT + '/lib', ROOT + '/gone'); import lib.helper as it",
    ],
)
def test_a_folder_that_the_probe_adds_is_the_commit_s(setup, code):
    assert setup.run(f"import sys; {code}; print(it.SAYS)") == ("commit", [], [])


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("import runpy; runpy.run_path(ROOT + '/lib/helper.py')", "lib/helper.py"),
        (
            "from importlib.machinery import SourceFileLoader as L; L('h', ROOT + '/lib/helper.py').get_code('h')",
            "helper.py",
        ),
        ("open(ROOT + '/k.h')", "k.h"),
        ("open(ROOT + '/table.txt')", "table.txt"),
        ("import os; os.symlink(ROOT, 'link'); open('link/k.h')", "k.h"),
        ("open(ROOT + '/new/new.cpp')", "new/new.cpp"),
        ("import sys; sys.path.append(ROOT + '/new'); import untracked", "new/untracked.py"),
        ("import ctypes; ctypes.CDLL(ROOT + '/new/built.so')", "new/built.so"),
        ("import subprocess; subprocess.run(['cat', ROOT + '/k.h'])", "k.h"),
        ("import os; os.system(f'cat <{ROOT}/k.h')", "k.h"),
        ("import subprocess; subprocess.run(['true'], cwd=ROOT)", "runs true in"),
    ],
)
def test_a_file_that_is_not_the_commit_s_is_refused_by_name_even_if_the_probe_catches_that(setup, code, named):
    for name in ("new.cpp", "untracked.py", "built.so"):
        write(setup.root / "new" / name, "")
    py_compile.compile(setup.root / "lib" / "helper.py")
    (refusal,) = setup.run(f"try: {code}\nexcept Exception: pass").refusals
    assert named in refusal


def test_an_untracked_helper_beside_the_probe_is_named(setup):
    write(setup.root / "lib" / "forgotten.py", "")
    (note,) = setup.run(f"import sys; sys.path.append({str(setup.tree / 'lib')!r}); import forgotten").notes
    assert f"{setup.root}/lib/forgotten.py is not tracked" in note


def test_a_copy_that_cannot_be_traced_to_the_commit_is_refused(setup):
    write(setup.site / "mine" / "__init__.py", "SAYS = 'who knows'")
    write(setup.site / "later.py", "")
    distribution(setup.site, "my_kernels", ["later.py"])
    for name, file in (("mine", "mine/__init__.py"), ("later", "later.py")):
        (refusal,) = setup.run(f"import {name}").refusals
        assert f"{setup.site}/{file}" in refusal


def test_environments_results_inputs_and_libraries_are_no_fault(setup, monkeypatch):
    environment = setup.root / ".venv"
    for path in ("results/runs/a/made.cpp", "weights.onnx", ".venv/pyvenv.cfg", ".venv/lib/installed.py"):
        write(setup.root / path, "")
    write(setup.site / "library.py", "SAYS = 'a library'")
    write(setup.site / "mine" / "__init__.py", "SAYS = 'another library'")
    distribution(setup.site, "somebody_elses", ["mine/__init__.py"])
    monkeypatch.setenv("PYTHONPATH", f"{setup.site}:{environment}/lib")
    code = """
import installed, library, mine
for name in ("results/runs/a/made.cpp", "weights.onnx", "table.txt", "same.h"):
    open(f"{ROOT}/{name}")
print(library.SAYS, mine.SAYS)
"""
    assert setup.run(code, samples=[str(setup.root / "table.txt")]) == ("a library another library", [], [])


def test_the_user_s_sitecustomize_still_runs(setup):
    write(setup.site / "sitecustomize.py", "SAYS = 'the user'")
    assert setup.run("import sitecustomize; print(sitecustomize.SAYS)") == ("the user", [], [])


@pytest.mark.parametrize(
    ("arguments", "is_refused"),
    [
        ("(ROOT + '/k.h', True)", True),
        ("(f'#include <{ROOT}/k.h>', False)", True),
        ("('#include <k.h>', False, [Path(ROOT)])", True),
        ("('outside.cpp', True)", True),
        ("('tree/k.h', True)", False),
        ("(f'#include \"{ROOT}/same.h\"', False)", False),
    ],
)
def test_the_files_that_ttnn_s_compiler_would_open_are_checked(setup, arguments, is_refused):
    write(setup.folder / "outside.cpp", '#include "repository/k.h"\n')
    result = setup.run(CHECK_KERNEL.format(arguments=arguments))
    assert [f"{setup.root}/k.h" in refusal for refusal in result.refusals] == ([True] if is_refused else [])
    assert result.output == ("" if is_refused else "checked")


@pytest.mark.ttsim
def test_ttnn_launches_no_kernel_of_the_working_tree(setup):
    (refusal,) = setup.run(LAUNCH).refusals
    assert f"{setup.root}/k.h" in refusal


@pytest.mark.parametrize("kills_the_janitor", [False, True])
def test_the_exports_of_a_killed_process_are_deleted_and_those_of_a_live_one_are_not(
    tmp_path, monkeypatch, kills_the_janitor
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    code = "from tt_sceneseg.commits.scratch import *\nwith scratch_folder() as it: print(it.folder); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-uc", code], env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes) as owner:
        folder = Path(owner.stdout.readline().strip())
        write(folder / "commit" / "file", "")
        scratch.sweep()
        assert (folder / "commit" / "file").exists()
        if kills_the_janitor:
            (janitor,) = psutil.Process(owner.pid).children()
            janitor.kill()
        owner.send_signal(signal.SIGKILL)
        owner.wait()
    if kills_the_janitor:
        assert folder.exists()
        with scratch.scratch_folder():
            pass
    until(lambda: not any(tmp_path.iterdir()), seconds=30)
