"""Inspects each launch of the process that it runs in, and then makes the launch as it was asked for."""

import functools
import json
import os
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import ttnn

from tt_sceneseg.cost.accounts import Account
from tt_sceneseg.program import launches
from tt_sceneseg.program.inspection.inspector import Depth, Inspection, inspect
from tt_sceneseg.program.inspection.reach import unlisted_regions
from tt_sceneseg.program.instrument.builds import LineNamer, RecordingBuild, copy_of
from tt_sceneseg.program.instrument.events import PROCESSORS_OF_ROLE
from tt_sceneseg.program.instrument.kernels import Unfollowed, program_of
from tt_sceneseg.program.instrument.settings import Delays, Settings
from tt_sceneseg.program.launches import Launch
from tt_sceneseg.program.races.judgement import Race
from tt_sceneseg.sanitize import journal, signatures
from tt_sceneseg.sanitize.journal import Checked, Counts, FoundRace, Origin, Running
from tt_sceneseg.sanitize.program_cache import HiddenEntries

NOT_THE_CALLER = (str(Path(__file__).parent), str(Path(launches.__file__).parent))  # folders


class Traced(NamedTuple):
    """A launch inside a trace that is unlike any before it."""

    launch: Launch
    origin: Origin


class Sanitizer:
    """Handles each launch of this process, and writes what it finds to the journal.

    Nothing can be read back while a trace is being captured. So a launch there is judged by an earlier one that is
    just like it, or else inspected once the trace has been replayed, when its tensors hold what it expects.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._line_namer = LineNamer(folder)
        self._hidden_entries = HiddenEntries()
        self._first_of_program: dict[str, Inspection] = {}
        self._last_of_call: dict[str, Checked] = {}
        self._first_of_kind: dict[tuple[str, Counts], tuple[list[str], str]] = {}  # its sentences and its file
        self._is_on_a_card = not os.environ.get("TT_METAL_SIMULATOR")
        self._capturing: str | None = None  # the id of a trace
        self._traced: dict[str, list[Traced]] = defaultdict(list)  # by that id

    def step_in(self) -> None:
        launches.intercept_from_now_on(self._on_launch)
        _after("begin_trace_capture", self._on_capture)
        _after("end_trace_capture", self._on_end_of_capture)
        _after("execute_trace", self._on_replay)
        _after("release_trace", self._on_release)

    def _on_launch(self, launch: Launch) -> None:
        origin = _origin()
        try:
            call = _signature_of(launch)
        except Unfollowed as reason:
            launch.run()
            self._tell(Checked(origin, gap=str(reason)))
            return
        if self._capturing:
            self._capture(launch, origin, call)
            return
        inspection = self._inspect(launch, origin)
        self._last_of_call[call] = self._checked(origin, inspection)
        self._tell(self._last_of_call[call])
        if not inspection.has_taken_effect:
            launch.run()

    def _capture(self, launch: Launch, origin: Origin, call: str) -> None:
        first = self._first_of_program.get(signatures.of_program(launch))
        if first and first.has_taken_effect:  # only the inspected build is on the device, and a trace can load no other
            RecordingBuild(launch, PROCESSORS_OF_ROLE if first.counts_cycles else ()).run(Settings())
        else:
            launch.run()
        if call in self._last_of_call:
            self._tell(replace(self._last_of_call[call], origin=origin))
        elif first and first.has_taken_effect:
            self._tell(Checked(origin, gap=first.gap))
        else:
            kept = Launch(launch.tensors, copy_of(program_of(launch)))  # the caller may change its descriptor
            self._traced[str(self._capturing)].append(Traced(kept, origin))

    def _inspect(self, launch: Launch, origin: Origin) -> Inspection:
        """Each launch is recorded, since its data may steer it. Only a program's first is also run with delays."""
        program = signatures.of_program(launch)
        first = self._first_of_program.get(program)
        if first and first.is_unbuildable:
            return first
        self._line_namer.spell(launch)

        def before_run(delays: Delays) -> None:
            journal.append(self._folder, Running(origin, str(delays)))

        before_run(Delays())
        with self._hidden_entries.hiding(launch.device):
            depth = Depth.RECORD if first else Depth.ALL_DELAYS
            inspection = inspect(launch, depth, before_run=before_run, reads_clocks=self._is_on_a_card and not first)
        self._first_of_program.setdefault(program, replace(inspection, record=None, clocked=None))
        return inspection

    def _on_capture(self, trace_id: Any, *_: Any, **__: Any) -> None:
        self._capturing = str(trace_id)

    def _on_end_of_capture(self, *_: Any, **__: Any) -> None:
        self._capturing = None

    def _on_replay(self, _result: None, mesh_device: Any, trace_id: Any, **_: Any) -> None:
        for launch, origin in self._traced.pop(str(trace_id), []):
            ttnn.synchronize_device(mesh_device)
            if not all(tensor.is_allocated() for tensor in launch.tensors):
                self._tell(Checked(origin, gap="it is inside a trace, and its tensors have been freed"))
                continue
            if unlisted_regions(launch):  # the replay has been its one run
                self._tell(Checked(origin, gap="it is inside a trace, and uses memory that it does not list"))
                continue
            with launches.not_intercepting():
                self._tell(self._checked(origin, self._inspect(launch, origin)))

    def _on_release(self, _result: None, mesh_device: Any, trace_id: Any) -> None:
        for _launch, origin in self._traced.pop(str(trace_id), []):
            self._tell(Checked(origin, gap="it is inside a trace that was never replayed"))

    def _checked(self, origin: Origin, inspection: Inspection) -> Checked:
        """Put an inspection into words. The first launch of each kind also gets a file with its timeline."""
        checked = Checked(origin, [_as_text(race, origin) for race in inspection.races], inspection.gap)
        account = Account.of(inspection)
        if not account:
            return checked
        work = account.work
        counts = Counts(work.cores, work.macs, work.dram_bytes, work.vector_cycles, work.transfers)
        kind = (origin.call, counts)
        if kind not in self._first_of_kind:
            trace_file = f"timeline-{os.getpid()}-{len(self._first_of_kind)}.json"
            (self._folder / trace_file).write_text(json.dumps(account.trace()))
            self._first_of_kind[kind] = (account.sentences, trace_file)
        sentences, trace_file = self._first_of_kind[kind]
        return replace(checked, work=counts, sentences=sentences, trace_file=trace_file)

    def _tell(self, checked: Checked) -> None:
        journal.append(self._folder, checked)


def _signature_of(launch: Launch) -> str:
    """Return the launch's signature, or raise Unfollowed. ttnn itself is left to refuse a launch that is malformed."""
    if ttnn.graph.is_graph_capture_active():
        raise Unfollowed("it is inside a graph capture")
    is_descriptor = isinstance(launch.descriptor, ttnn.ProgramDescriptor | ttnn.MeshProgramDescriptor)
    are_on_a_device = all(
        isinstance(tensor, ttnn.Tensor) and tensor.is_allocated() and ttnn.is_tensor_storage_on_device(tensor)
        for tensor in launch.tensors
    )
    if not (is_descriptor and launch.tensors and are_on_a_device):
        raise Unfollowed("its tensors are not all on a device")
    return signatures.of_call(launch)


def _after(name: str, hear: Callable[..., None]) -> None:
    """Have `hear` called after each call of one of ttnn's functions, with its result and then its arguments."""
    function = getattr(ttnn, name)

    @functools.wraps(function)
    def heard(*arguments: Any, **options: Any) -> Any:
        result = function(*arguments, **options)
        hear(result, *arguments, **options)
        return result

    setattr(ttnn, name, heard)


def _origin() -> Origin:
    frames = (frame for frame in reversed(traceback.extract_stack()) if not frame.filename.startswith(NOT_THE_CALLER))
    caller = next(frames)
    test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]  # it ends with the phase, as in "(call)"
    return Origin(test or Path(sys.argv[0]).name, f"{caller.filename}:{caller.lineno}")


def _as_text(race: Race, origin: Origin) -> FoundRace:
    """A message that names no line says nothing of the kernel, so then its launch tells it from others."""
    identity = race.identity if race.sites else f"{race.identity} {origin.call}"
    return FoundRace(identity, race.message, [f"{site}: {site.code}" for site in race.sites])
