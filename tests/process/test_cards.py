"""What surrounds a card, on stand-ins for its driver and for tt-smi. No device is opened."""

import os
import shutil
import subprocess
import sys
import time
import zipfile

import psutil
import pytest
from support import DATA
from support.cards import Host
from typer.testing import CliRunner

from flows.cli import app
from tt_sceneseg.backends.base import ticks_of_work
from tt_sceneseg.hardware import card, card_setup, ttnn_release
from tt_sceneseg.hardware.target import RESET_VARIABLE, Card, choose_target
from tt_sceneseg.harness import supervisor
from tt_sceneseg.harness.worker_process import Reply, WorkerProcess
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.guard import LOG_BYTES, Guarded
from tt_sceneseg.worker.messages import Activity, Blame, Fault, FaultKind, Job, Measurement, Probe, Request, Step

FIRST, SECOND = "0000:0a:00.0", "0000:c1:00.0"
HANG = Fault(FaultKind.HANG, "no answer", Activity("first call", Blame.KERNEL))
REQUEST = Request(Job(Probe("p", "p"), "a", {}), Step.EXECUTE, ("kernel",))
pytestmark = pytest.mark.filterwarnings("ignore:triage is missing", "ignore:ttnn None is untested")


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Two cards, whose numbers are not in PCI order, and the files of a ttnn wheel that set-up reads."""
    host, wheel = Host(tmp_path), tmp_path / "wheel"
    host.plug(0, SECOND)
    host.plug(1, FIRST)
    host.write(wheel / "tt_metal/sfpi-version", "sfpi_version='7.67.0'")
    host.write(compiler := wheel / "runtime/sfpi/compiler/bin/riscv-tt-elf-g++", "#!/bin/sh\necho sfpi:7.67.0[761]")
    compiler.chmod(0o755)
    for name, path in {"DEVICES": host.dev, "SYS": host.sys, "PROC": host.proc}.items():
        monkeypatch.setattr(card, name, path)
    monkeypatch.setattr(card_setup, "MOUNTS", tmp_path / "mounts")
    monkeypatch.setattr(ttnn_release, "folder", lambda: wheel)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.delenv(card.VISIBLE, raising=False)
    return host


def held(target, tmp_path, monkeypatch, answers=None, say=print):
    """A supervisor whose worker gives these answers, and then only good ones."""
    answers = list(answers or [])
    monkeypatch.setattr(
        WorkerProcess, "ask", lambda _, message, *__: Reply(answers.pop(0) if answers else {}, Measurement())
    )
    return supervisor.Supervisor(target, None, tmp_path / "run", 3, say)


def test_one_address_opens_locks_describes_and_resets_though_the_number_changes(host, tmp_path, monkeypatch):
    target = choose_target("card", 0)
    assert target.environment(watcher=False)[card.VISIBLE] == SECOND and SECOND in target.lock_name
    host.unplug(0)
    host.plug(2, SECOND)
    host.open_in(1, 4242)
    with held(target, tmp_path, monkeypatch) as its:
        assert its.recover(HANG) == "reset exited with 0; healthy"
    assert host.resets() == [f"-r {SECOND} --eth_train_skip"] and its.facts["board_id"] == "Sc1"
    monkeypatch.setenv(RESET_VARIABLE, "echo {device} {address}")
    assert target.reset_command()[1:] == ["2", SECOND] and choose_target("card", 2).lock_name == target.lock_name


def test_a_container_with_only_card_2(host, monkeypatch):
    for number in "01":
        (host.dev / number).unlink()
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


def test_the_chips_of_a_p300_open_as_p150s_and_have_a_history_each(host):
    for number, address in ((2, "0000:e1:00.0"), (3, "0000:e2:00.0")):
        host.plug(number, address, "p300c", serial="ONE")
    targets = [choose_target("card", number) for number in (2, 3, 0)]
    assert [each.identity()["board_id"] for each in targets] == ["ONE-Ae1", "ONE-Ae2", "Sc1"]
    described = [each.environment(watcher=False).get("TT_MESH_GRAPH_DESC_PATH", "") for each in targets]
    assert ["p150_mesh_graph" in each for each in described] == [True, True, False]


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
        (lambda host: host.write(host.sys / "module/tenstorrent/version", "1.34"), "driver is 1.34"),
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
        assert result.exit_code == 2 and cause in result.output and not host.resets(), result.output


def test_hugepages_do_for_an_iommu_and_tt_smi_is_found_beside_our_python(host, monkeypatch):
    shutil.rmtree(host.folder(0) / "device/iommu_group")
    host.write(host.sys / "kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages", 4)
    host.write(host.root / "mounts", "hugetlbfs /dev/hugepages-1G hugetlbfs rw,pagesize=1024M 0 0")
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setattr(sys, "executable", str(host.root / "bin/python"))
    assert choose_target("card").reset_command()[0] == str(host.root / "bin/tt-smi")


def test_a_fault_of_the_set_up_that_only_ttnn_sees_resets_nothing(host, tmp_path, monkeypatch):
    refusal = Fault(FaultKind.ERROR, "Device 0 Firmware update is required", supervisor.OPENING)
    with (
        held(choose_target("card"), tmp_path, monkeypatch, [refusal]) as its,
        pytest.raises(InputError, match="not set up"),
    ):
        its.attempt(REQUEST)
    assert not host.resets()


@pytest.mark.parametrize(
    ("command", "seconds", "is_free"),
    [
        (["tt-smi"], 60, True),
        (["tt-smi", "-r", "1"], 1, True),
        (["tt-smi", "-r"], 60, False),
        (["train.py"], 60, False),
    ],
)
def test_a_monitor_or_a_neighbours_reset_does_not_end_the_night(host, tmp_path, monkeypatch, command, seconds, is_free):
    script, heard = tmp_path / command[0], []
    script.write_text(f"import time\ntime.sleep({seconds})\nopen({str(host.proc / '0/pids')!r}, 'w')")
    with subprocess.Popen([sys.executable, script.name, *command[1:]], cwd=tmp_path) as holder:
        host.open_in(0, holder.pid)
        with held(choose_target("card"), tmp_path, monkeypatch, say=heard.append) as its:
            its.recover(HANG)
        holder.kill()
    assert f"pid {holder.pid} (" in heard[0] and command[0] in heard[0] and len(host.resets()) == is_free
    assert its.lost is None if is_free else f"busy: it is open in pid {holder.pid}" in its.lost


def test_a_holder_outside_our_container_lets_us_in_and_is_not_reset(host, tmp_path, monkeypatch):
    host.open_in(0, 0)
    with held(choose_target("card"), tmp_path, monkeypatch) as its:
        assert its.attempt(REQUEST).passed
        its.recover(HANG)
    assert "outside this container" in its.lost and not host.resets()


def test_triage_is_the_wheels_script_with_a_time_limit_and_the_workers_logs(host, tmp_path, monkeypatch):
    script = "import os, time\nprint(os.environ['TT_METAL_LOGS_PATH'], flush=True)\ntime.sleep(60)"
    host.write(tmp_path / "triage/triage.py", script)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: True)
    monkeypatch.setattr(card_setup, "TRIAGE_S", 1)
    env = choose_target("card").environment(watcher=False)
    with WorkerProcess(env, tmp_path / "worker") as worker:
        env = psutil.Process(worker._process._guard.pid).environ()
    command = env["TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE"]
    assert subprocess.run(command, shell=True, env=env, cwd=worker.folder, timeout=30, check=False).returncode == 124
    assert (worker.folder / "triage.txt").read_text().strip() == str(worker.folder)


@pytest.mark.parametrize(("program", "hangs"), [("riscv-tt-elf-g++", False), ("other", True)])
def test_compiling_is_not_a_hang(tmp_path, context, program, hangs):
    (tmp_path / program).symlink_to(shutil.which("sleep"))
    (tmp_path / "p.py").write_text(f"import subprocess\nsubprocess.run([{str(tmp_path / program)!r}, '5'])\n")
    with WorkerProcess(os.environ, tmp_path) as worker:
        worker.ask(("move", tmp_path), time.monotonic() + 60)
        message = ("list_cases", Card(), context, Probe("p", str(tmp_path / "p.py")))
        assert (worker.ask(message, time.monotonic() + 3, compiling_s=60).result.kind is FaultKind.HANG) == hangs


SPAM = """
import os
for line in range(20_000):
    os.write(1, b"%d %b\\n" % (line, b"x" * 4000))
    size = os.fstat(1).st_size
    if line and size < before:  # just cut
        break
    before = size
"""


def test_a_log_keeps_its_ends_while_it_is_written(tmp_path):
    process = Guarded([sys.executable, "-c", SPAM + "print(line + 1)"], tmp_path / "log")
    assert process.wait(60) == 0
    process.stop()
    start, *_, end = (text := (tmp_path / "log").read_text()).split("is cut out.]\n")
    numbers = [int(line.split()[0]) for line in end.splitlines()[1:]]
    assert len(text) <= LOG_BYTES and start.startswith("0 ")
    assert len(numbers) > 200 and numbers == list(range(numbers[0], numbers[-1] + 1))


def test_time_goes_on_over_the_wrap_of_the_low_word():
    assert ticks_of_work([(-30, 7), (-10, 7), (110, 9)]) == 2**32 + 100


def test_the_bug_report_has_the_set_up_and_the_logs_and_no_data(host, tmp_path, monkeypatch):
    results = shutil.copytree(DATA / "v1", tmp_path / "results")
    run_id = max(results.glob("cases/*")).stem
    for name in ("worker-1/output.log", "wrong.npz"):
        host.write(results / "runs" / run_id / name, "text")
    monkeypatch.setenv("TT_SOME_TOKEN", "hush")
    assert (
        CliRunner()
        .invoke(app, ["bug-report", "--results", str(results), "--output", str(tmp_path / "b.zip")])
        .exit_code
        == 0
    )
    with zipfile.ZipFile(tmp_path / "b.zip") as archive:
        set_up, names = archive.read("set-up.txt").decode(), archive.namelist()
    assert "Sc1" in set_up and "tt-smi: 6.2.1" in set_up and "hush" not in set_up
    assert {f"cases/{run_id}.parquet", f"runs/{run_id}/worker-1/output.log"} < set(names) and "npz" not in str(names)
