"""What surrounds a card, on stand-ins for its driver and for tt-smi. No device is opened."""

import os
import shutil
import subprocess
import sys
import warnings
import zipfile
from contextlib import contextmanager
from unittest.mock import Mock

import psutil
import pytest
from support import DATA
from support.cards import Host
from typer.testing import CliRunner

from flows.cli import app
from tt_sceneseg.backends.traces import ticks_of_work
from tt_sceneseg.hardware import card, card_setup, device, ttnn_release
from tt_sceneseg.hardware.target import RESET_VARIABLE, SIMULATOR, Card, choose_target
from tt_sceneseg.harness import supervisor
from tt_sceneseg.harness.worker_process import Reply, WorkerProcess
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.worker.messages import Activity, Blame, Fault, FaultKind, Job, Measurement, Probe, Request, Step

# The cards' addresses, in PCI order.
FIRST = "0000:0a:00.0"
SECOND = "0000:c1:00.0"
HANG = Fault(FaultKind.HANG, "no answer", Activity("first call", Blame.KERNEL))
REQUEST = Request(Job(Probe("p", "p"), "a", {}), Step.EXECUTE, ("kernel",))
pytestmark = pytest.mark.filterwarnings("ignore:triage is missing", "ignore:ttnn None is untested")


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


def choose_card_0():
    """Returns the target, and the warnings about its set-up as one text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        target = choose_target("card")
    return target, "\n".join(str(warning.message) for warning in caught)


@contextmanager
def running(host, name, *arguments, opens=None):
    """Yields the id of a process that looks like the script `name`, and that has the card `opens` open."""
    opening = "" if opens is None else f"node = open({str(host.dev / str(opens))!r})"
    (host.root / name).write_text(f"{opening}\nprint(flush=True)\ninput()")
    command = [sys.executable, name, *arguments]
    with subprocess.Popen(command, cwd=host.root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield process.pid
        finally:
            process.kill()


# Which card


def test_one_address_opens_locks_describes_and_resets_though_the_number_changes(host, supervise, monkeypatch):
    target = choose_target("card", 0)
    assert target.environment(watcher=False)[card.VISIBLE] == SECOND
    assert SECOND in target.lock_name

    host.unplug(0)
    host.plug(2, SECOND)
    host.open_in(1, 4242)
    with supervise(target) as supervised:
        assert supervised.recover(HANG) == "reset exited with 0; healthy"
    assert host.resets() == [f"-r {SECOND} --eth_train_skip"]
    assert supervised.facts["board_id"] == "Sc1"

    monkeypatch.setenv(RESET_VARIABLE, "echo {device} {address}")
    assert target.reset_command()[1:] == ["2", SECOND]
    assert choose_target("card", 2).lock_name == target.lock_name


def test_a_container_with_only_card_2(host, monkeypatch):
    (host.dev / "0").unlink()
    (host.dev / "1").unlink()
    host.plug(2, "0000:e1:00.0")
    assert choose_target("card", 2).selection() == {card.VISIBLE: "0000:e1:00.0"}
    with pytest.raises(InputError, match="0 does not exist; the cards to be had are: 2"):
        choose_target("card", 0)
    monkeypatch.setenv(card.VISIBLE, "0")
    assert card.allowed() == {2: "0000:e1:00.0"}


@pytest.mark.parametrize("visible", ["0", FIRST, "0a:00.0"])
def test_a_schedulers_choice_is_respected(host, monkeypatch, visible):
    monkeypatch.setenv(card.VISIBLE, visible)
    with pytest.warns(UserWarning, match="hides card 0, so card 1"):
        assert choose_target("card") == Card(1, FIRST)
    monkeypatch.setenv(card.VISIBLE, "1")
    with pytest.raises(InputError, match="1 is hidden by TT_VISIBLE_DEVICES"):
        choose_target("card", 1)


@pytest.mark.parametrize("settings", [{}, {card.VISIBLE: "0,1"}, {SIMULATOR: "libttsim.so"}], ids=str)
def test_a_program_selects_its_card_alone_and_gets_its_own_settings_back(host, monkeypatch, settings):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    before = dict(os.environ)
    with pytest.raises(ZeroDivisionError), device.selected(choose_target("auto", 1)):
        assert os.environ[card.VISIBLE] == FIRST
        assert SIMULATOR not in os.environ
        raise ZeroDivisionError
    assert os.environ == before
    assert choose_target("card", 0) == Card(0, SECOND)


def test_the_chips_of_a_p300_open_as_p150s_and_have_a_history_each(host):
    host.plug(2, "0000:e1:00.0", "p300c", serial="ONE")
    host.plug(3, "0000:e2:00.0", "p300c", serial="ONE")
    targets = [choose_target("card", number) for number in (2, 3, 0)]
    assert [target.identity()["board_id"] for target in targets] == ["ONE-Ae1", "ONE-Ae2", "Sc1"]
    descriptors = [target.environment(watcher=False).get("TT_MESH_GRAPH_DESC_PATH", "") for target in targets]
    assert ["p150_mesh_graph" in descriptor for descriptor in descriptors] == [True, True, False]


# The set-up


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


# Who has the card open


@pytest.mark.parametrize(
    ("command", "seconds", "is_free"),
    [
        (["tt-smi"], 60, True),
        (["tt-smi", "-r", "1"], 1, True),
        (["tt-smi", "-r"], 60, False),
        (["train.py"], 60, False),
    ],
)
def test_a_monitor_or_a_neighbours_reset_does_not_end_the_night(host, supervise, command, seconds, is_free):
    name, *arguments = command
    closing = f"open({str(host.list_of_pids(0))!r}, 'w')"
    (host.root / name).write_text(f"import time\ntime.sleep({seconds})\n{closing}")
    heard = []
    with subprocess.Popen([sys.executable, name, *arguments], cwd=host.root) as holder:
        host.open_in(0, holder.pid)
        with supervise(choose_target("card"), say=heard.append) as supervised:
            supervised.recover(HANG)
        holder.kill()

    assert f"pid {holder.pid} (" in heard[0]
    assert name in heard[0]
    if is_free:
        assert len(host.resets()) == 1
        assert supervised.lost is None
    else:
        assert not host.resets()
        assert f"busy: it is open in pid {holder.pid}" in supervised.lost


@pytest.mark.parametrize("command", [["trainer: rank 0", "", ""], [], ["tt-smi", "-r0"], ["tt-smi", "--glx_reset"]])
def test_a_renamed_process_an_unreadable_one_or_any_reset_is_no_monitor(command, monkeypatch):
    monkeypatch.delenv(card.MONITORS_VARIABLE, raising=False)
    assert not card.Holder(4242, command).is_monitor


def make_list_unreadable(host):
    """Puts a folder in the list's place, which even root cannot read."""
    host.list_of_pids(0).unlink()
    host.list_of_pids(0).mkdir()


@pytest.mark.parametrize("reset_command", ["", "tt-smi -r {address}"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda host: host.open_in(0, 0), "outside this container"),
        (lambda host: host.driver("2.0.0"), "tt-kmd 2.0.0 does not list them"),
        (lambda host: host.driver("2.4.1"), "tt-kmd 2.4.1 does not list them"),
        (lambda host: host.list_of_pids(0).unlink(), "0/pids cannot be read"),
        (make_list_unreadable, "0/pids cannot be read"),
        (lambda host: host.open_in(0, "pid=7"), "0/pids cannot be read"),
        (lambda host: host.unplug(0), f"the driver has no card at {SECOND}"),
    ],
)
def test_a_card_whose_users_cannot_be_known_is_used_and_never_reset(
    host, supervise, monkeypatch, spoil, cause, reset_command
):
    monkeypatch.setenv(RESET_VARIABLE, reset_command)
    target = choose_target("card")
    spoil(host)
    with supervise(target, timeout=0.1) as supervised:
        assert supervised.attempt(REQUEST).passed
        supervised.recover(HANG)
    assert cause in supervised.lost
    assert not host.resets()


@pytest.mark.parametrize(("version", "has_list"), [("2.0.0", False), ("2.4.1", False), ("2.5.0-rc1", True)])
def test_a_driver_without_the_list_is_accepted_with_a_warning(host, version, has_list):
    host.driver(version)
    target, warned = choose_card_0()
    assert ("the card is never reset" in warned) != has_list
    assert (target.holders() == []) == has_list


def test_without_the_list_a_user_that_we_can_see_still_keeps_us_off_the_card(host, supervise):
    host.driver("2.4.1")
    target, _ = choose_card_0()
    with running(host, "train.py", opens=0) as pid, supervise(target, timeout=0.1) as supervised:
        assert not supervised.attempt(REQUEST).passed
        assert not [holder for holder in Card(1, FIRST).holders() if holder.pid]
    assert f"open in pid {pid}" in supervised.lost


@pytest.mark.parametrize(
    ("version", "opens", "times_listed", "is_reset"),
    [("2.6.0", 0, 1, True), ("2.6.0", 0, 2, False), ("2.5.0", 1, 1, False), ("2.7.0", None, 1, True)],
)
def test_another_containers_process_does_not_pass_for_the_monitor_with_its_id(
    host, supervise, version, opens, times_listed, is_reset
):
    host.driver(version)
    with running(host, "tt-smi", opens=opens) as pid:
        host.open_in(0, *[pid] * times_listed)
        with supervise(choose_target("card"), timeout=30 if is_reset else 0.1) as supervised:
            assert supervised.attempt(REQUEST).passed
            supervised.recover(HANG)
    assert bool(host.resets()) == is_reset
    assert is_reset or f"another container's pid {pid}" in supervised.lost


# The worker on a card


def test_triage_is_the_wheels_script_with_a_time_limit_and_the_workers_logs(host, tmp_path, monkeypatch):
    script = "import os, time\nprint(os.environ['TT_METAL_LOGS_PATH'], flush=True)\ntime.sleep(60)"
    host.write(tmp_path / "triage/triage.py", script)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: True)
    monkeypatch.setattr(card_setup, "TRIAGE_S", 1)
    with WorkerProcess(choose_target("card").environment(watcher=False), tmp_path / "worker") as worker:
        env = psutil.Process(worker._process._guard.pid).environ()

    command = env["TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE"]
    triage = subprocess.run(command, shell=True, env=env, cwd=worker.folder, timeout=30, check=False)
    assert triage.returncode == 124  # as `timeout` gives it
    assert (worker.folder / "triage.txt").read_text().strip() == str(worker.folder)


def test_time_goes_on_over_the_wrap_of_the_low_word():
    assert ticks_of_work([(-30, 7), (-10, 7), (110, 9)]) == 2**32 + 100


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
