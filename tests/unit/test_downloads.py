"""`tt-sceneseg setup` against a local server that has the layout of Tenstorrent's releases."""

import _ctypes
import hashlib
import io
import platform
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from typer.testing import CliRunner

from flows.cli import app
from tt_sceneseg.hardware import downloads, ttnn_release
from tt_sceneseg.hardware.target import Ttsim

SFPI = "/sfpi/releases/download/7.67.0/sfpi_7.67.0_x86_64_debian.txz"
TTSIM = "/ttsim/releases/download/v1.10.0/libttsim_bh.so"
LIBRARY = Path(_ctypes.__file__).read_bytes()  # any library that loads


def archive_of(compiler_script):
    script = f"#!/bin/sh\n{compiler_script}\n".encode()
    member = tarfile.TarInfo(f"sfpi/{ttnn_release.COMPILER}")
    member.size = len(script)
    member.mode = 0o755
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:xz") as archive:
        archive.addfile(member, io.BytesIO(script))
    return stream.getvalue()


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        body = self.server.files.get(self.path)
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if self.path in self.server.cut_off else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The server, and the two files of ttnn's package that say what to get."""
    package = tmp_path / "package"
    (package / "runtime").mkdir(parents=True)
    (package / ttnn_release.BLACKHOLE_DESCRIPTOR).parent.mkdir(parents=True)
    (package / ttnn_release.BLACKHOLE_DESCRIPTOR).write_text("the chip")

    def publish(archive):
        server.files[SFPI] = archive
        digest = hashlib.sha256(archive).hexdigest()
        lines = ["sfpi_version='7.67.0'", "sfpi_hashtype='sha256'", f"sfpi_x86_64_debian_txz_hash='{digest}'"]
        (package / "tt_metal" / "sfpi-version").write_text("\n".join(lines))

    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.files, server.asked, server.cut_off, server.publish = {TTSIM: LIBRARY}, [], set(), publish
        publish(archive_of("echo 'g++ (tenstorrent/sfpi:7.67.0[761]) 15.1.0'"))
        monkeypatch.setattr(ttnn_release, "folder", lambda: package)
        monkeypatch.setattr(ttnn_release, "SYSTEM_SFPI", tmp_path / "system")
        monkeypatch.setattr(downloads, "TTSIMS_FUNCTION", "PyInit__ctypes")
        monkeypatch.setattr(platform, "machine", lambda: "x86_64")
        monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"ID": "ubuntu", "ID_LIKE": "debian"})
        monkeypatch.setenv("TT_SCENESEG_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("TT_SCENESEG_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def run_setup():
    return CliRunner().invoke(app, ["setup"])


def assert_installed():
    assert ttnn_release.sfpi_version() == "7.67.0"
    assert Ttsim().path.read_bytes() == LIBRARY
    assert Ttsim().path.with_name("soc_descriptor.yaml").read_text() == "the chip"


def test_both_are_downloaded_once_and_then_found(site):
    assert [run_setup().exit_code, run_setup().exit_code] == [0, 0]
    assert_installed()
    assert site.asked == [SFPI, TTSIM]


@pytest.mark.parametrize("path", [SFPI, TTSIM])
def test_a_download_that_is_cut_off_starts_again(site, path, tmp_path):
    site.cut_off.add(path)
    assert run_setup().exit_code == 2
    assert not Ttsim().path.exists()

    site.cut_off.clear()
    (tmp_path / "home" / "downloading" / "sfpi").mkdir(parents=True)  # as a killed one leaves it
    assert run_setup().exit_code == 0
    assert_installed()
    assert not (tmp_path / "home" / "downloading").exists()


def test_an_archive_with_another_hash_is_not_unpacked(site, tmp_path):
    site.files[SFPI] = archive_of(f"touch {tmp_path}/ran")
    result = run_setup()
    assert result.exit_code == 2
    assert "SHA256 hash" in result.output
    assert ttnn_release.sfpi_folder() is None
    assert not (tmp_path / "ran").exists()


def test_a_compiler_that_lacks_a_library_is_named_and_not_installed(site):
    site.publish(archive_of("echo 'libmpc.so.3: cannot open shared object file' >&2; exit 127"))
    assert "does not run on this machine: libmpc.so.3" in run_setup().output
    assert ttnn_release.sfpi_folder() is None


def test_a_web_page_in_place_of_the_simulator_is_refused(site):
    site.files[TTSIM] = b"<html>Please sign in to the guest network.</html>" * 9
    assert "invalid ELF header" in run_setup().output
    assert not Ttsim().path.exists()


@pytest.mark.usefixtures("site")
def test_a_machine_for_which_there_is_no_build_is_named(monkeypatch):
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"ID": "rocky", "ID_LIKE": "rhel centos fedora"})
    assert "no build of SFPI 7.67.0 for x86_64_fedora" in run_setup().output
