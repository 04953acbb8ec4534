"""What a card needs of its host, and what is said when that is missing."""

import shutil
import sys
import zipfile

import pytest
from support import DATA
from support.cards import HANG, REQUEST, SECOND, WITHOUT_TTNN, choose_card_0
from typer.testing import CliRunner

from flows.cli import app
from tt_sceneseg.hardware import card_setup, ttnn_release
from tt_sceneseg.hardware.target import RESET_VARIABLE, Card, choose_target
from tt_sceneseg.harness import supervisor
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.worker.messages import Fault, FaultKind

pytestmark = WITHOUT_TTNN


def test_another_chip_is_a_warning(host):
    host.write(host.folder(0) / "device/device", "0x401e")
    with pytest.warns(UserWarning, match="not Blackhole"):
        choose_target("card")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda host: (host.root / "bin/tt-smi").unlink(), "tt-smi is missing"),
        (lambda host: host.tt_smi("4.1.2"), "tt-smi is 4.1.2"),
        (lambda host: host.write(host.folder(0) / "device/iommu_group/type", "identity"), "hugepages is missing"),
        (lambda host: host.write(host.folder(0) / "tt_fw_bundle_ver", "18.9.0.0"), "firmware is 18.9.0.0"),
        (lambda host: host.driver("1.34"), "driver is 1.34"),
        (lambda host: host.write(host.root / "wheel/tt_metal/sfpi-version", "sfpi_version='7.89.0'"), "release 7.89.0"),
        (lambda host: shutil.rmtree(host.root / "wheel/runtime"), "SFPI is missing"),
    ],
)
def test_a_fault_of_the_set_up_is_exit_2_and_resets_nothing(host, context, spoil, cause, monkeypatch):
    monkeypatch.setattr(ttnn_release, "SYSTEM_SFPI", host.root / "none")
    monkeypatch.setenv("PATH", str(host.root / "bin"))
    spoil(host)
    monkeypatch.setattr(sys, "executable", str(host.root / "python"))
    for command in ("doctor", "list"):
        result = CliRunner().invoke(app, [command])
        assert result.exit_code == 2, result.output
        assert cause in result.output
        assert not host.resets()


def test_hugepages_do_for_an_iommu_and_tt_smi_is_found_beside_our_python(host, monkeypatch):
    shutil.rmtree(host.folder(0) / "device/iommu_group")
    host.write(host.sys / "kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages", 4)
    host.write(host.root / "mounts", "hugetlbfs /dev/hugepages-1G hugetlbfs rw,pagesize=1024M 0 0")
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setattr(sys, "executable", str(host.root / "bin/python"))
    assert choose_target("card").reset_command()[0] == str(host.root / "bin/tt-smi")


def test_tt_smi_is_found_where_uv_and_pipx_put_it(host):
    (host.root / "bin").rename(card_setup.TOOLS_FOLDER)
    assert choose_target("card").reset_command()[0] == str(host.root / "tools/tt-smi")


@pytest.mark.parametrize(("version", "waits"), [("4.2.0", True), ("5.0.1", True), ("5.1.0", False), ("10.0.0", False)])
def test_a_tt_smi_that_waits_for_ethernet_is_a_warning_and_still_resets(host, supervise, monkeypatch, version, waits):
    host.tt_smi(version)
    target, warned = choose_card_0()
    assert (f"--eth_train_skip is of no effect in tt-smi {version}" in warned) == waits
    assert ("tt-smi>=5.1.0" in warned) == waits
    with supervise(target, timeout=30) as supervised:
        assert supervised.recover(HANG) == "reset exited with 0; healthy"

    monkeypatch.setenv(RESET_VARIABLE, "tt-smi -r {address}")
    _, warned = choose_card_0()
    assert "eth_train_skip" not in warned


def test_the_advice_keeps_tt_smi_and_triage_apart(host):
    host.write(host.root / "triage/triage.py", "")
    remedies = {need.name: need.remedy for need in Card(0, SECOND).needs()}
    assert "environment of its own" in remedies["tt-smi"]
    assert "pip install" not in remedies["tt-smi"]
    assert f"pip install -r {host.root}/triage/requirements.txt" in remedies["triage"]
    assert "tt-smi in another environment" in remedies["triage"]


@pytest.mark.parametrize(
    ("tt_umd", "smi_folder", "wanted"),
    [
        ("0.9.8", "bin", ["triage is installed with tt-umd 0.9.8 in place of 0.9.9"]),
        ("0.9.9", "bin", ["tt-smi is installed with tt-umd 0.9.9 in place of 0.9.8"]),
        ("0.9.9", "tools", []),
    ],
)
def test_of_tt_smi_and_triage_in_one_environment_the_broken_one_is_named(host, monkeypatch, tt_umd, smi_folder, wanted):
    site = host.root / "site"
    host.write(site / f"tt_umd-{tt_umd}.dist-info/METADATA", f"Name: tt-umd\nVersion: {tt_umd}")
    host.write(site / "tt_smi-6.2.1.dist-info/METADATA", "Name: tt-smi\nVersion: 6.2.1\nRequires-Dist: tt-umd==0.9.8")
    for module in card_setup.TRIAGE_MODULES:
        host.write(site / f"{module}.py", "")
    host.write(host.root / "triage/triage.py", "")
    host.write(host.root / "triage/requirements.txt", "# pins\ntt-umd==0.9.9")
    (host.root / "bin").rename(host.root / smi_folder)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(sys, "executable", str(host.root / "bin/python"))

    unmet = [need for need in Card(0, SECOND).needs() if not need.met]
    assert [f"{need.name} is {need.found}" for need in unmet] == wanted
    assert not any(need.vital for need in unmet)


def test_a_fault_of_the_set_up_that_only_ttnn_sees_resets_nothing(host, supervise):
    refusal = Fault(FaultKind.ERROR, "Device 0 Firmware update is required", supervisor.OPENING)
    with supervise(choose_target("card"), [refusal]) as supervised, pytest.raises(InputError, match="not set up"):
        supervised.attempt(REQUEST)
    assert not host.resets()


def test_the_bug_report_has_the_set_up_and_the_logs_and_no_data(host, tmp_path, monkeypatch):
    results = shutil.copytree(DATA / "v1", tmp_path / "results")
    run_id = max(results.glob("cases/*")).stem
    for name in ("worker-1/output.log", "wrong.npz"):
        host.write(results / "runs" / run_id / name, "text")
    monkeypatch.setenv("TT_SOME_TOKEN", "hush")

    result = CliRunner().invoke(app, ["bug-report", "--results", str(results), "--output", str(tmp_path / "b.zip")])
    assert result.exit_code == 0
    with zipfile.ZipFile(tmp_path / "b.zip") as archive:
        set_up = archive.read("set-up.txt").decode()
        names = archive.namelist()
    assert "Sc1" in set_up
    assert "tt-smi: 6.2.1" in set_up
    assert "hush" not in set_up
    assert {f"cases/{run_id}.parquet", f"runs/{run_id}/worker-1/output.log"} < set(names)
    assert "npz" not in str(names)
