"""What surrounds a card is tested on stand-ins for its driver and for tt-smi. No device is opened."""

import os
from unittest.mock import Mock

import pytest
from support.cards import FIRST, SECOND, Host

from tt_sceneseg.hardware import card, card_setup, ttnn_release
from tt_sceneseg.harness import supervisor
from tt_sceneseg.harness.worker_process import Reply, WorkerProcess
from tt_sceneseg.worker.messages import Measurement


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Two cards, whose numbers are not in PCI order, and the files of a ttnn wheel that set-up reads."""
    host = Host(tmp_path)
    host.plug(0, SECOND)
    host.plug(1, FIRST)

    wheel = tmp_path / "wheel"
    compiler = wheel / "runtime/sfpi/compiler/bin/riscv-tt-elf-g++"
    host.write(wheel / "tt_metal/sfpi-version", "sfpi_version='7.67.0'")
    host.write(compiler, "#!/bin/sh\necho sfpi:7.67.0[761]")
    compiler.chmod(0o755)

    monkeypatch.setattr(card, "DEVICES", host.dev)
    monkeypatch.setattr(card, "SYS", host.sys)
    monkeypatch.setattr(card, "PROC", host.proc)
    monkeypatch.setattr(card_setup, "MOUNTS", tmp_path / "mounts")
    monkeypatch.setattr(card_setup, "TOOLS_FOLDER", str(tmp_path / "tools"))
    monkeypatch.setattr(ttnn_release, "folder", lambda: wheel)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.delenv(card.VISIBLE, raising=False)
    return host


@pytest.fixture
def supervise(tmp_path, monkeypatch):
    """Makes a supervisor whose worker gives these answers, and then only good ones."""

    def supervise(target, answers=(), say=print, timeout=3):
        remaining = iter(answers)
        monkeypatch.setattr(WorkerProcess, "ask", lambda *_, **__: Reply(next(remaining, {}), Measurement()))
        return supervisor.Supervisor(target, Mock(context=None), tmp_path / "run", timeout, say)

    return supervise
