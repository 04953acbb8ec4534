import struct
import subprocess
import zlib

import pytest
from support.probe_files import probe_file
from support.processes import COMMAND

from tt_sceneseg.hardware import card
from tt_sceneseg.hardware.target import Card
from tt_sceneseg.harness.agenda import prepare
from tt_sceneseg.harness.options import Options
from tt_sceneseg.probes.supplier import SCENESEG
from tt_sceneseg.reference.config import SHIPPED_SAMPLE
from tt_sceneseg.results.store import tables
from tt_sceneseg.system.errors import InputError

PNG = SHIPPED_SAMPLE.read_bytes()
HUGE_HEADER = b"IHDR" + struct.pack(">IIBBBBB", 9000, 9000, 8, 2, 0, 0, 0)
HUGE = PNG[:12] + HUGE_HEADER + struct.pack(">I", zlib.crc32(HUGE_HEADER)) + PNG[33:]
NO_VARIANT = b"from tt_sceneseg.probes import Case\nclass A(Case):\n    id = 'a'\ncases = lambda context: [A()]"


@pytest.mark.parametrize(
    ("parameters", "files", "message"),
    [
        ({"weights": "gone.onnx"}, {}, "gone.onnx does not exist"),
        ({"weights": "w.onnx"}, {"w.onnx": PNG}, "neither ONNX nor .pth"),
        ({"weights": "w.onnx"}, {"w.onnx": b""}, "is empty"),
        ({"weights": "hub"}, {}, "cannot be downloaded"),
        ({"samples": ["a.png"]}, {"a.png": b"text"}, "a.png cannot be decoded"),
        ({"samples": ["a.png"]}, {"a.png": PNG[:5000]}, "truncated"),
        ({"samples": ["a.png"]}, {"a.png": HUGE}, "too large"),
        ({"samples": ["."]}, {"notes.txt": b""}, "holds no images"),
        ({"probe": ["sea"]}, {}, "unknown probe 'sea'"),
        ({"probe": ["p.py"]}, {"p.py": b"\nimport nowhere"}, "failed to load at line 2: ModuleNotFoundError"),
        ({"probe": ["p.py"]}, {"p.py": b"x = 1"}, "no function cases"),
        ({"probe": ["p.py"]}, {"p.py": NO_VARIANT}, "no method marked"),
        ({"probe": ["se.py"]}, {"se.py": b""}, "rename it"),
        ({"probe": ["se"], "case": ["c7"]}, {}, "unknown case 'c7'"),
        ({"results": "file/below"}, {"file": b""}, "cannot be written"),
        ({"timeout": 0}, {}, "timeout must be greater than 0"),
        ({"timeout": float("nan")}, {}, "timeout must be"),
        ({"variant": ["exakt"]}, {}, "unknown variant 'exakt'; the chosen probes have: stock, kernel"),
        ({"probe": ["p.py"]}, {"p.py": b"import os; os._exit(4)"}, "failed to load: the worker exited with status 4"),
        ({"resume": "a", "failed_in": "b"}, {}, "cannot be given together"),
        ({"devices": "0,00"}, {}, "devices must be different cards"),
        ({"seed": -1}, {}, "seed must be"),
        ({"backend": "sim"}, {}, "TT_METAL_SIMULATOR must name"),
        ({"backend": "card", "device": 97}, {}, "/dev/tenstorrent/97 does not exist"),
    ],
)
def test_it_is_refused_with_its_cause(parameters, files, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    asked = [f"context.{name}" for name in ("weights", "samples") if name in parameters]
    probe_file(tmp_path / "p0.py", f"def cases(context): {'; '.join([*asked, 'return [Double()]'])}")
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        options = Options.of(**{"backend": "cpu", "weights": "seeded", "probe": ["p0.py"], **parameters})
        tables.create(prepare(options, SCENESEG).options.root)


def test_a_card_without_its_driver_is_an_error_and_not_a_night_on_the_cpu(tmp_path, monkeypatch):
    slot = tmp_path / "bus" / "pci" / "devices" / "0000:01:00.0"
    slot.mkdir(parents=True)
    (slot / "vendor").write_text("0x1e52\n")
    monkeypatch.setattr(card, "SYS", tmp_path)
    monkeypatch.setattr(card, "DEVICES", tmp_path / "dev")
    with pytest.raises(InputError, match="driver loaded"):
        prepare(Options(weights="seeded"), SCENESEG)


def test_the_command_exits_2_with_one_line(tmp_path):
    done = subprocess.run(
        [*COMMAND, "run", "--samples", "[bold]gone.png"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (
        2,
        "",
        f"error: image {tmp_path}/[bold]gone.png does not exist\n",
    )


def test_a_card_in_slow_dispatch_is_refused_since_nothing_would_be_timed(context, monkeypatch):
    monkeypatch.setattr(Card, "require", lambda self: None)
    monkeypatch.setattr(Card, "located", lambda self: self)
    monkeypatch.setenv("TT_METAL_SLOW_DISPATCH_MODE", "1")
    with pytest.raises(InputError, match="TT_METAL_SLOW_DISPATCH_MODE is set"):
        prepare(Options(backend="card", weights="seeded"), SCENESEG)
