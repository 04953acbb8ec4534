"""Removes each barrier, flush, wait and reserve of a program in turn, and says which removals are found.

Each argument is a script that launches kernels. No file is changed: a statement is taken out of the text that is
launched, so it may lie in a header or in ttnn's package. Only the statements that the script really runs are removed.
Whether one that is not found matters is for a reader to judge: a reserve of a buffer that never fills does not.
"""

import argparse
import json
import os
import re
import runpy
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from common import print_heading, print_row

from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.program import cpp, launches
from tt_sceneseg.program.inspection.inspector import Depth, inspect
from tt_sceneseg.program.instrument.builds import RecordingBuild, copy_of
from tt_sceneseg.program.instrument.events import SEMAPHORE_WAITS, Kind
from tt_sceneseg.program.instrument.kernels import kernel_of, program_of
from tt_sceneseg.program.instrument.recording import Recorder
from tt_sceneseg.program.instrument.sites import Site
from tt_sceneseg.program.ttnn_errors import is_device_timeout

WAITS = (Kind.BARRIER, Kind.RESERVE, Kind.WAIT, Kind.TAKE_REGISTERS, *SEMAPHORE_WAITS)
WAITING_CALL = re.compile(
    r"(?:[\w:]+(?:\(\))?(?:\.|->))*[\w:]*(?:barrier|flushed|wait|reserve_back|down|acquire)\w*(?:<[^;]*>)?\([^;]*\);"
)
ANSWER = "answer.json"
HANG_S = 60


def in_child(script, site=None):
    """Run the script in a process of its own, without the statement of this site. Return that process's answer."""
    environment = choose_target().environment(watcher=False) | {"TT_METAL_OPERATION_TIMEOUT_SECONDS": str(HANG_S)}
    command = [sys.executable, __file__, script, "--child", json.dumps(site)]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(command, cwd=folder, env=environment, capture_output=True)
        answer_file = Path(folder, ANSWER)
        return json.loads(answer_file.read_text()) if answer_file.exists() else ["crashes", ""]


def answer(value):
    Path(ANSWER).write_text(json.dumps(value))
    os._exit(0)


def run_script(script, handler):
    """Run the script with each launch going to the handler. Return whether the script's own test has passed."""
    launches.intercept_from_now_on(handler)
    sys.path.insert(0, str(script.parent))
    sys.argv = [str(script)]
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as end:
        return not end.code
    except AssertionError:
        return False
    return True


def list_waits(script):
    sites = set()

    def note(launch):
        recorder = Recorder(RecordingBuild(launch))
        recorder.run()
        events = (event for log in recorder.record().logs for event in log.events)
        sites.update(event.site for event in events if event.kind in WAITS and event.site)

    run_script(script, note)
    answer(sorted(sites))


def text_without(site, text):
    """Return a kernel's text without the waiting call on this site's line."""
    lines = text.split("\n")
    for index, place in enumerate(cpp.place_of_each_line(text, first_file="kernel")):
        if place == (site.file, site.line) and site.code in lines[index]:
            start = sum(len(line) + 1 for line in lines[:index])
            call = WAITING_CALL.search(text, start)
            blanks = re.sub(r"[^\n]", " ", call[0][:-1])
            text = text[: call.start()] + blanks + text[call.end() - 1 :]
    return text


def launch_without(site, launch):
    program = copy_of(program_of(launch))
    for descriptor in program.kernels:
        text = kernel_of(descriptor).text
        if (shorter := text_without(site, text)) != text:
            descriptor.kernel_source = shorter
            descriptor.source_type = descriptor.SourceType.SOURCE_CODE
    return launches.Launch(launch.tensors, program)


def look_for_a_race(script, site):
    """Inspect each launch as `sanitize` does, but stop at the first finding."""

    def check(launch):
        try:
            inspection = inspect(launch_without(site, launch), Depth.ALL_DELAYS, keeps_result=True)
        except RuntimeError as error:
            answer(["hangs" if is_device_timeout(error) else "crashes", ""])
        if inspection.races:
            answer(["race", inspection.races[0].message])
        if inspection.gap:
            answer(["not followed", inspection.gap])

    answer(["not found", "" if run_script(script, check) else "its own test fails"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="+", type=lambda path: Path(path).absolute())
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        (script,) = arguments.scripts
        site = json.loads(arguments.child)
        if site:
            look_for_a_race(script, Site(*site))
        list_waits(script)

    outcomes = Counter()
    print_heading(["program", "line", "removed", "outcome", ""])
    for script in arguments.scripts:
        for file, line, code in in_child(script):
            outcome, detail = in_child(script, [file, line, code])
            outcomes[outcome] += 1
            without_folders = re.sub(r"/\S*/", "", detail)
            print_row(script.stem, f"{Path(file).name}:{line}", f"`{code}`", outcome, without_folders)
    print(", ".join(f"{outcome}: {count}" for outcome, count in outcomes.most_common()))


if __name__ == "__main__":
    main()
