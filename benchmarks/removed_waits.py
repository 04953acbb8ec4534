"""Removes each barrier, flush, wait and reserve of a program in turn, and says which removals are found.

Each argument is a folder with a script `run.py` that launches the kernels in that folder. It is copied, and left as it
is. Only the statements that the script really runs are removed. Whether one that is not found matters is for a reader
to judge: a reserve of a buffer that never fills, for example, does not.
"""

import argparse
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from common import print_heading, print_row

from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.program import launches
from tt_sceneseg.program.inspection.inspector import Depth, inspect
from tt_sceneseg.program.instrument.builds import RecordingBuild
from tt_sceneseg.program.instrument.events import Kind
from tt_sceneseg.program.instrument.recording import Recorder
from tt_sceneseg.program.ttnn_errors import is_device_timeout

WAITS = (Kind.BARRIER, Kind.RESERVE, Kind.WAIT, Kind.SEMAPHORE_WAIT, Kind.SEMAPHORE_WAIT_MIN, Kind.TAKE_REGISTERS)
WAITING_CALL = re.compile(
    r"[\w.:]*(?:barrier|flushed|wait|wait_min|wait_front|reserve_back|down|acquire)\w*(?:<[^;]*>)?\([^;]*\);"
)
ANSWER = "answer.json"
HANG_S = 60


def in_child(folder, what):
    """Run the script in a process of its own, and return that process's answer."""
    environment = choose_target().environment(watcher=False) | {"TT_METAL_OPERATION_TIMEOUT_SECONDS": str(HANG_S)}
    (folder / ANSWER).unlink(missing_ok=True)
    subprocess.run([sys.executable, __file__, "--child", what], cwd=folder, env=environment, capture_output=True)
    return json.loads((folder / ANSWER).read_text()) if (folder / ANSWER).exists() else ["crashes", ""]


def answer(value):
    Path(ANSWER).write_text(json.dumps(value))
    os._exit(0)


def run_script(handler):
    launches.intercept_from_now_on(handler)
    sys.path.insert(0, str(Path.cwd()))
    sys.argv = ["run.py"]
    try:
        runpy.run_path("run.py", run_name="__main__")
    except SystemExit as end:
        return not end.code
    return True


def list_waits():
    places = set()

    def note(launch):
        recorder = Recorder(RecordingBuild(launch))
        recorder.run()
        events = (event for log in recorder.record().logs for event in log.events)
        places.update(event.site[:2] for event in events if event.kind in WAITS and event.site)

    run_script(note)
    answer(sorted(places))


def look_for_a_race():
    """Inspect each launch as `sanitize` does, but stop at the first finding."""

    def check(launch):
        try:
            inspection = inspect(launch, Depth.ALL_DELAYS, keeps_result=True)
        except RuntimeError as error:
            answer(["hangs" if is_device_timeout(error) else "crashes", ""])
        if inspection.races:
            answer(["race", inspection.races[0].message])
        if inspection.gap:
            answer(["not followed", inspection.gap])

    answer(["not found", "" if run_script(check) else "its own test fails"])


def removals(folder):
    """Yield each statement's place and text, while its file lacks it."""
    for file, line in in_child(folder, "list"):
        path = Path(file)
        if not path.is_relative_to(folder):
            continue
        original = path.read_text()
        start = sum(map(len, original.splitlines(keepends=True)[: line - 1]))
        call = WAITING_CALL.search(original, start)
        path.write_text(original[: call.start()] + ";" + "\n" * call[0].count("\n") + original[call.end() :])
        yield f"{path.name}:{line}", " ".join(call[0].split())
        path.write_text(original)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--child", choices=["list", "check"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        (list_waits if arguments.child == "list" else look_for_a_race)()

    outcomes = Counter()
    print_heading(["program", "line", "removed", "outcome", ""])
    for given in arguments.folders:
        with tempfile.TemporaryDirectory() as scratch:
            folder = shutil.copytree(given, Path(scratch, given.name))
            for place, statement in removals(folder):
                outcome, detail = in_child(folder, "check")
                outcomes[outcome] += 1
                print_row(given.name, place, f"`{statement}`", outcome, detail.replace(f"{folder}/", ""))
    print(", ".join(f"{outcome}: {count}" for outcome, count in outcomes.most_common()))


if __name__ == "__main__":
    main()
