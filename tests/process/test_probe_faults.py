"""Whatever a probe does costs only its own rows, and the row says whose fault it was."""

import shutil
import subprocess
import sys

import pandas as pd
from support import ROOT
from support.probe_files import probe_file

MISCHIEF = """
class Fine(Double):
    def columns(self, trial):
        return {"tiles": np.int64(7), "mode": trial.variant, "sizes": np.arange(2), "dram_bytes": 64}

class Reference(Double):
    def reference(self, x): return {}["gone"]

class Exits(Double):
    def inputs(self, rng): sys.exit(0)

class Renames(Double):
    def kernel(self, backend): return abs
    def columns(self, trial): return {"run_id": "other", "backend": "card", "case": "x"}

class Mistyped(Double):
    def columns(self, trial): return {"dram_bytes": "many"}

class Pictures(Double):
    def picture(self, trial): return "no image"

class Forks(Double):
    def kernel(self, backend):
        if os.fork():
            os.wait()
        return lambda x: x + x

class WrongOnceThenDies(Double):
    def kernel(self, backend):
        seen, calls = Path(__file__).with_name("seen"), []
        def call(x):
            calls.append(1)
            if len(calls) > 3:
                seen.touch()
                os.abort()
            return 3 * x
        return (lambda x: x + x) if seen.exists() else call

class Garbled(Double):
    def checks(self, trial): yield "\\udcff", "\\udcff"

class Last(Double):
    pass
"""


def test_each_fault_stays_in_its_rows(night, tmp_path):
    status, rows, _ = night(probe_file(tmp_path / "p.py", MISCHIEF))
    kernel = rows.xs("kernel", level="variant")
    assert status == 1 and set(rows["attempts"]) == {1} and rows["run_complete"].all()
    assert (kernel["status"] + " " + kernel["blame"].fillna("")).to_dict() == {
        **dict.fromkeys(["Fine", "Forks", "Last"], "passed "),
        **dict.fromkeys(["Reference", "Exits", "Mistyped", "Pictures"], "error probe"),
        **dict.fromkeys(["Renames", "WrongOnceThenDies", "Garbled"], "failed kernel"),
    }
    assert kernel.loc["Reference", "reason"] == "the probe is at fault: KeyError: 'gone' (at kernel: reference())"
    fine = pd.read_parquet(tmp_path / "results" / "cases").iloc[1]
    assert (fine["tiles"], fine["mode"], list(fine["sizes"]), fine["dram_bytes"]) == (7, "kernel", [0, 1], 64)


# The cpu backend compiles nothing, so this kernel raises an error that is worded as ttnn's are.
# tests/device has a real one.
NEVER_COMPILES = """
class Broken(Double):
    smallest = True
    stock = None

    @variant(sweep={"cores": [1, 2, 4]})
    def kernel(self, backend, cores):
        raise RuntimeError(f"brisc build failed. Log: /cache/{cores}/k.cpp:4:36: error: 'TILEZ' was not declared")

def cases(context):
    for name in "abc":
        case = Broken()
        case.id = name
        yield case
"""


def test_one_compile_error_is_named_in_every_row_and_not_compiled_for_each(night, tmp_path):
    status, rows, attempts = night(probe_file(tmp_path / "p.py", NEVER_COMPILES))
    assert (status, list(rows["status"])) == (3, ["error"] * 9)
    assert rows["reason"].str.startswith("k.cpp:4:36: error: 'TILEZ' was not declared").all()
    assert list(attempts["variant"]) == ["kernel[cores=1]", "kernel[cores=4]"]


def test_probe_files_share_neither_helpers_nor_patches(night, tmp_path):
    body = """
    import helpers, torch
    torch.Tensor.__add__ = lambda a, b, add=torch.Tensor.__add__: add(a, b) * helpers.GAIN
    """
    probes = [probe_file(tmp_path / name / f"{name}.py", body) for name in ("first", "second", "third")]
    for probe, gain in zip(probes, (1, 2, 1), strict=True):
        probe.with_name("helpers.py").write_text(f"GAIN = {gain}\n")
    _, rows, _ = night(*probes, variant=["kernel"])
    assert list(rows["status"]) == ["passed", "failed", "passed"]


# A file, and the probes whose hash an edit of it must change.
EDITS = {
    "tt_sceneseg/tt/stem/kernel.py": "stem",
    "tt_sceneseg/tt/stem/stem_gather.h": "stem",
    "tt_sceneseg/tt/se/se_reader.cpp": "se",
    "tt_sceneseg/tt/se/se_compute_exact.cpp": "se",
    "tt_sceneseg/tt/common/vectors.h": "se stem",
    "tt_sceneseg/backends/ttnn_device.py": "se stem p",
    "tt_sceneseg/harness/standing.py": "",
    "my/lib/tiles.py": "p",
    "my/lib/c/k.h": "p",
}
HASH_AFTER_EACH_EDIT = """
import sys
from pathlib import Path
from tt_sceneseg.system.files import sha256
from tt_sceneseg.worker.sources import sources_of

sys.path.append(str(Path("my").absolute()))
probes = [Path(path).absolute() for path in ("tt_sceneseg/probes/se.py", "tt_sceneseg/probes/stem.py", "my/p.py")]

def hashes():
    return {probe.stem: sha256(*sources_of(probe)) for probe in probes}

for path in map(Path, sys.argv[1:]):
    before = hashes()
    path.write_text(path.read_text() + "\\n")
    print(*[name for name, now in hashes().items() if now != before[name]])
"""


def test_the_kernel_hash_follows_a_probes_own_sources_and_no_others(tmp_path):
    shutil.copytree(ROOT / "tt_sceneseg", tmp_path / "tt_sceneseg", ignore=shutil.ignore_patterns("__pycache__"))
    probe_file(tmp_path / "my" / "p.py", "def late():\n    from lib import tiles\n")
    for name, text in {"lib/tiles.py": "NAME = 'k.cpp'", "lib/c/k.cpp": '#include "k.h"', "lib/c/k.h": ""}.items():
        (tmp_path / "my" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "my" / name).write_text(text)
    changed = subprocess.check_output([sys.executable, "-c", HASH_AFTER_EACH_EDIT, *EDITS], cwd=tmp_path, text=True)
    assert dict(zip(EDITS, changed.splitlines(), strict=True)) == EDITS
