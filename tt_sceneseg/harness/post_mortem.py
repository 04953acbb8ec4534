"""What a dead worker's files say of its fault."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tt_sceneseg.harness import stuck
from tt_sceneseg.program.ttnn_errors import TOO_LARGE
from tt_sceneseg.system import files
from tt_sceneseg.worker.messages import Blame, Fault, FaultKind

TTSIM_LIMIT = r"ERROR: (?:(?:Unimplemented|Unsupported|Untested)Functionality|MissingSpecification).*"
WOLFPINE_LIMIT = r"framework/.*\n(?:  .*\n)*(?P<exception>(?:NotImplemented|ZeroDivision)Error.*)"
SIMULATOR_LIMIT = re.compile(f"{TTSIM_LIMIT}|{WOLFPINE_LIMIT}")
LAST_WORDS = re.compile(r".*(?:ERROR: |Watcher stopped|TT_THROW|TT_FATAL|what\(\)).*")
WATCHER_TRIP = re.compile(r"Watcher (?:stopped|detected)")
OUTPUT_BYTES = 20_000
WORDS_CHARACTERS = 300


def explained(fault: Fault, folder: Path) -> Fault:
    """The fault with what the worker's output and the watcher's log add to it. It is also written to `stage.txt`."""
    output = files.end_of(folder / "output.log", OUTPUT_BYTES)
    if limit := SIMULATOR_LIMIT.search(output):
        reason = f"the simulator does not model this: {limit['exception'] or limit[0]}"
        fault = Fault(FaultKind.UNSUPPORTED, reason, fault.activity._replace(blame=Blame.SIMULATOR))
    elif fault.kind is FaultKind.CRASH:
        fault = _with_last_words(fault, output)
    elif fault.kind is FaultKind.HANG:
        fault = _with_stuck_cores(fault, folder)
    fault = replace(fault, by_watcher=bool(WATCHER_TRIP.search(output)))
    with suppress(OSError):
        (folder / "stage.txt").write_text(f"{fault.activity}\n{fault.kind.value}: {fault.reason}\n", "utf-8")
    return fault


def _with_last_words(fault: Fault, output: str) -> Fault:
    # An inspection tries its largest build first, so a complaint of its size is no cause.
    complaints = [line for line in LAST_WORDS.findall(output) if TOO_LARGE not in line]
    if not complaints:
        return fault
    return replace(fault, reason=f"{fault.reason}: {complaints[0].strip()[:WORDS_CHARACTERS]}")


def _with_stuck_cores(fault: Fault, folder: Path) -> Fault:
    cores = stuck.explain(folder)
    if not cores:
        return fault
    how_noticed = "ttnn timed out" if "TIMEOUT" in fault.reason else fault.reason
    return replace(fault, reason=f"{cores} ({how_noticed})")
