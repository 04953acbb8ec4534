"""The ways in which one launch can be built. The plain build, which is the one that is timed, adds nothing."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tt_sceneseg.hardware.formats import Sharded, Tensor
from tt_sceneseg.program import cpp
from tt_sceneseg.program.instrument import sites
from tt_sceneseg.program.instrument.inspection import ACTIVE, MAX_NAMES, PAGE, PROCESSORS, Inspection, Launched
from tt_sceneseg.program.memory import memory_config

SITES_FILE = "sites.json"
_named_waits: dict[str, str] | None = None


@dataclass(frozen=True)
class Facts:
    """What a build needs to know of a launch."""

    texts: Mapping[str, str]  # by processor
    pages: Mapping[str, int]  # by buffer
    tensors: Mapping[str, Tensor]
    arguments: int
    cores: int
    columns: int | None
    semaphores: int
    fidelity: str


class Plain:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.arguments: list[int] = []  # common ones of the build's own, after the program's

    def source(self, role: str) -> tuple[str, str]:
        """What goes before the API's header, and the kernel's text."""
        return "", f'#line 1 "{role}"\n{self.facts.texts[role]}'

    def launched(self) -> None:
        pass


class NamingWaits(Plain):
    def source(self, role: str) -> tuple[str, str]:
        assert _named_waits is not None
        text, marked = sites.marked(self.facts.texts[role], role)
        if new := {site.name: f"{site}: {site.code}" for site in marked if site.name not in _named_waits}:
            _named_waits.update(new)
            Path(SITES_FILE).write_text(json.dumps(_named_waits))
        return "", f'{cpp.source(sites.HERE / "waits.h")}\n#line 1 "{role}"\n{text}'


class Inspected(Plain):
    def __init__(self, facts: Facts, inspection: Inspection) -> None:
        import torch
        import ttnn

        super().__init__(facts)
        device = next(iter(facts.tensors.values())).device()
        pages = torch.from_numpy(np.tile(inspection.turn.page().view(np.int32), (facts.cores, 1)))
        place = memory_config(device, Sharded(facts.cores, columns=facts.columns), pages.shape, "row_major")
        self._pages, self._inspection = (
            ttnn.from_torch(pages, ttnn.uint32, device=device, memory_config=place),
            inspection,
        )
        self.arguments = [self._pages.buffer_address()]

    def source(self, role: str) -> tuple[str, str]:
        facts = self.facts
        in_dram = [tensor.memory_config().buffer_type.name == "DRAM" for tensor in facts.tensors.values()]
        constants = {
            "WATCH_ARGUMENT": facts.arguments,
            "WATCH_BUFFERS": len(facts.pages) or 1,
            "WATCH_PAGES": list(facts.pages.values()) or [0],
            "WATCH_TENSORS": len(in_dram),
            "WATCH_IN_DRAM": sum(dram << index for index, dram in enumerate(in_dram)),
            **({} if role == "compute" else {"WATCH_PROCESSOR": PROCESSORS.index(role)}),
        }
        calls = cpp.source(sites.HERE / f"{'compute' if role == 'compute' else 'dataflow'}_calls.h")
        start = f"#include <stdint.h>\n#define WATCH_ONLY_COUNTS {int(self._inspection.turn.only_counts)}"
        before = "\n".join([start, *map(cpp.constant, constants, constants.values()), calls, ""])
        return before, f'#line 1 "{role}"\n{sites.marked(facts.texts[role], role)[0]}\n#undef kernel_main\n'

    def launched(self) -> None:
        import ttnn

        facts, pages = self.facts, ttnn.to_torch(self._pages).numpy().reshape(-1).view(PAGE)
        marked = {role: sites.marked(text, role)[1] for role, text in facts.texts.items()}
        self._inspection.launches.append(
            Launched(
                pages["reports"], list(facts.pages), list(facts.tensors), marked, facts.semaphores > 0, facts.fidelity
            )
        )


def name_waits() -> None:
    """For a process under the watcher: each waypoint names a line, which SITES_FILE in the working directory spells."""
    global _named_waits
    _named_waits = {}


def choose(facts: Facts) -> Plain:
    if inspection := ACTIVE.get():
        unfollowed = [
            f"the {role} kernel uses {name}" for role, text in facts.texts.items() for name in sites.unfollowed(text)
        ]
        unfollowed += [f"it has over {MAX_NAMES} buffers or tensors"] * (
            max(len(facts.pages), len(facts.tensors)) > MAX_NAMES
        )
        inspection.unfollowed += unfollowed
        if not unfollowed:
            return Inspected(facts, inspection)
    return Plain(facts) if _named_waits is None else NamingWaits(facts)
