"""The three ways in which one launch can be built, and the choice between them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tt_sceneseg.hardware.formats import Sharded, Tensor
from tt_sceneseg.program import cpp
from tt_sceneseg.program.instrument import sites
from tt_sceneseg.program.instrument.inspection import ACTIVE, Inspection, Launched, bit_mask
from tt_sceneseg.program.instrument.report import MAX_NAMES, PAGE, PROCESSORS
from tt_sceneseg.program.memory import memory_config

SITES_FILE = "sites.json"
_named_waits: dict[str, str] | None = None  # each waypoint's line; None unless the process runs under the watcher


@dataclass(frozen=True)
class Facts:
    """What a build needs to know of a launch."""

    texts: Mapping[str, str]  # each kernel's source, by its role: reader, writer or compute
    pages: Mapping[str, int]  # how many pages each buffer holds
    tensors: Mapping[str, Tensor]
    argument_count: int  # of the program's common run-time arguments
    cores: int
    columns: int | None
    semaphores: int
    fidelity: str


class Source(NamedTuple):
    """A kernel's source in two pieces. The API's header and the program's preamble go between them."""

    before_api: str
    body: str


class Plain:
    """The build that is timed. It adds nothing to the kernels."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.arguments: list[int] = []  # the build's own common run-time arguments, which follow the program's

    def source(self, role: str) -> Source:
        """Return the source of one kernel in this build."""
        return Source("", _numbered(self.facts.texts[role], role))

    def launched(self) -> None:
        """Collect what the launch has left for the host. A plain launch leaves nothing."""


class NamingWaits(Plain):
    """The build for the watcher, in which a stuck processor's waypoint names its line."""

    def __init__(self, facts: Facts, named_waits: dict[str, str]) -> None:
        super().__init__(facts)
        self._named_waits = named_waits

    def source(self, role: str) -> Source:
        marked = sites.marked(self.facts.texts[role], role)
        new = {site.name: f"{site}: {site.code}" for site in marked.sites if site.name not in self._named_waits}
        if new:
            self._named_waits.update(new)
            Path(SITES_FILE).write_text(json.dumps(self._named_waits))
        header = cpp.source(sites.HERE / "waits.h")
        return Source("", f"{header}\n{_numbered(marked.text, role)}")


class Inspected(Plain):
    """The build that watches each transfer and buffer. Each core reports in its own shard of one tensor."""

    def __init__(self, facts: Facts, inspection: Inspection) -> None:
        import torch
        import ttnn

        super().__init__(facts)
        self._inspection = inspection
        device = next(iter(facts.tensors.values())).device()
        pages = np.tile(inspection.delays.page().view(np.int32), (facts.cores, 1))
        one_on_each_core = memory_config(device, Sharded(facts.cores, columns=facts.columns), pages.shape, "row_major")
        self._pages = ttnn.from_torch(
            torch.from_numpy(pages), ttnn.uint32, device=device, memory_config=one_on_each_core
        )
        self.arguments = [self._pages.buffer_address()]

    def source(self, role: str) -> Source:
        header = "compute_calls.h" if role == "compute" else "dataflow_calls.h"
        lines = [
            "#include <stdint.h>",
            f"#define WATCH_ONLY_COUNTS {int(self._inspection.delays.only_counts)}",
            *(cpp.constant(name, value) for name, value in self._constants(role).items()),
            cpp.source(sites.HERE / header),
        ]
        marked = sites.marked(self.facts.texts[role], role)
        # dataflow_calls.h renames the kernel's main function, and the firmware must call the one in that header.
        body = f"{_numbered(marked.text, role)}\n#undef kernel_main\n"
        return Source("\n".join(lines) + "\n", body)

    def _constants(self, role: str) -> dict[str, Any]:
        """Return what the headers need to know of this launch."""
        facts = self.facts
        in_dram = [
            index
            for index, tensor in enumerate(facts.tensors.values())
            if tensor.memory_config().buffer_type.name == "DRAM"
        ]
        pages = list(facts.pages.values()) or [0]  # a C++ array cannot be empty
        constants = {
            "WATCH_ARGUMENT": facts.argument_count,
            "WATCH_BUFFERS": len(pages),
            "WATCH_PAGES": pages,
            "WATCH_TENSORS": len(facts.tensors),
            "WATCH_IN_DRAM": bit_mask(in_dram),
        }
        if role != "compute":  # compute_calls.h defines it for each of that kernel's processors
            constants["WATCH_PROCESSOR"] = PROCESSORS.index(role)
        return constants

    def launched(self) -> None:
        """Wait for the launch, and add its reports to the inspection."""
        import ttnn

        facts = self.facts
        pages = ttnn.to_torch(self._pages).numpy().reshape(-1).view(PAGE)
        launch = Launched(
            reports=pages["reports"],
            buffers=list(facts.pages),
            tensors=list(facts.tensors),
            sites={role: sites.marked(text, role).sites for role, text in facts.texts.items()},
            has_semaphores=facts.semaphores > 0,
            fidelity=facts.fidelity,
        )
        self._inspection.launches.append(launch)


def name_waits() -> None:
    """Build this process's launches for the watcher. SITES_FILE, in the working directory, spells each waypoint."""
    global _named_waits
    _named_waits = {}


def choose(facts: Facts) -> Plain:
    """Return the build for a launch. If an inspection is active and cannot follow the launch, it is told why."""
    inspection = ACTIVE.get()
    if inspection:
        reasons = _reasons_not_to_inspect(facts)
        if not reasons:
            return Inspected(facts, inspection)
        inspection.unfollowed += reasons
    if _named_waits is not None:
        return NamingWaits(facts, _named_waits)
    return Plain(facts)


def _reasons_not_to_inspect(facts: Facts) -> list[str]:
    reasons = []
    for role, text in facts.texts.items():
        reasons += [f"the {role} kernel uses {name}" for name in sites.unfollowed(text)]
    if len(facts.pages) > MAX_NAMES or len(facts.tensors) > MAX_NAMES:
        reasons.append(f"it has over {MAX_NAMES} buffers or tensors")
    return reasons


def _numbered(text: str, role: str) -> str:
    """Make the compiler count the kernel's lines from 1, and call it by its role until it names a file."""
    return f'#line 1 "{role}"\n{text}'
