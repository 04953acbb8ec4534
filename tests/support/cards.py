"""Stand-ins for the driver's files, laid out as tt-kmd makes them, and for tt-smi."""

import shutil
import sys

TT_SMI = """\
#!{python}
import os, sys
from pathlib import Path
if sys.argv[1:] == ["--version"]:
    sys.exit(print("{version}"))
root, address = Path("{root}"), sys.argv[2]
if address not in os.environ.get("TT_VISIBLE_DEVICES", address).split(","):
    sys.exit()  # a hidden card is skipped
with (root / "resets").open("a") as log:
    print(*sys.argv[1:], file=log)
"""


class Host:
    def __init__(self, root):
        self.root, self.sys, self.dev, self.proc = root, root / "sys", root / "dev", root / "proc"
        self.write(self.sys / "module/tenstorrent/version", "2.7.0")
        self.write(root / "mounts", "")
        self.tt_smi("6.2.1")

    @staticmethod
    def write(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")

    def tt_smi(self, version):
        self.write(self.root / "bin/tt-smi", TT_SMI.format(python=sys.executable, version=version, root=self.root))
        (self.root / "bin/tt-smi").chmod(0o755)

    def folder(self, number):
        return self.sys / f"class/tenstorrent/tenstorrent!{number}"

    def plug(self, number, address, kind="p150a", serial=None, node=True):
        slot = self.sys / "bus/pci/devices" / address
        for name, text in {"vendor": "0x1e52", "device": "0xb140", "iommu_group/type": "DMA-FQ"}.items():
            self.write(slot / name, text)
        facts = {"serial": serial or f"S{address[5:7]}", "asic_id": f"A{address[5:7]}", "card_type": kind}
        for name, text in (facts | {"fw_bundle_ver": "19.4.0.0", "aiclk": 1350}).items():
            self.write(self.folder(number) / f"tt_{name}", text)
        (self.folder(number) / "device").symlink_to(slot)
        self.open_in(number)
        if node:
            self.write(self.dev / str(number), "")

    def unplug(self, number):
        shutil.rmtree(self.folder(number))
        (self.dev / str(number)).unlink()

    def open_in(self, number, *pids):
        self.write(self.proc / str(number) / "pids", "\n".join(map(str, pids)))

    def resets(self):
        return (self.root / "resets").read_text().splitlines() if (self.root / "resets").exists() else []
