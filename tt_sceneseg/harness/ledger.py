"""A run's rows. All are written at the start as `not_run`, so a run that is killed shows what it never got to."""

import hashlib
import re
import uuid
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from tt_sceneseg import card, files
from tt_sceneseg.harness import compare, provenance
from tt_sceneseg.harness.measure import Measurement
from tt_sceneseg.harness.plan import Job, Plan
from tt_sceneseg.results import schema, store

UNFINISHED = "the run ended before this case was finished"


class Ledger:
    def __init__(self, plan: Plan) -> None:
        started, options = datetime.now(timezone.utc), plan.options
        self.run_id = f"{started:%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}"
        self.root, self.folder = plan.root, plan.root / "runs" / self.run_id
        self.attempts: list[dict[str, Any]] = []
        self._identity = {
            "schema_version": schema.VERSION,
            "run_id": self.run_id,
            "started_at": started,
            "backend": plan.backend,
        }
        self.shared = {
            **provenance.describe(plan.backend),
            **(card.describe(options.device) if plan.backend == "card" else {}),
            "time_unit": "sim_clocks" if plan.backend == "sim" else "ns",
            "weights_hash": files.sha256(plan.weights.path),
            "weights_source": plan.weights.source,
            "selection": plan.selection(),
            "run_complete": False,
            **{name: getattr(options, name) for name in ("seed", "device", "channel_order")},
        }
        sources = {probe: {"kernel_hash": probe.source_hash()} for probe in plan.probes}
        for probe in (probe for probe in plan.probes if probe.spec != probe.name):
            sources[probe] |= provenance.git_state(Path(probe.spec))
        self._rows = {
            (str(job), variant): {
                **{"probe": job.probe.name, "case": job.case.id, "variant": variant, "reproduce": plan.command(job)},
                **{"status": "not_run", "reason": UNFINISHED, "attempts": 0},
                **({"sample": job.case.sample.name, "sample_hash": job.case.sample.sha256} if job.case.sample else {}),
                **sources[job.probe],
            }
            for job in plan.jobs
            for variant in job.case.promises()
        }

    def row(self, job: Job, variant: str) -> dict[str, Any]:
        return self._rows[str(job), variant]

    def save(self) -> None:
        store.save(self.root, "cases", self.run_id, [self._identity | self.shared | row for row in self._rows.values()])
        store.save(self.root, "attempts", self.run_id, [self._identity | row for row in self.attempts])

    def relative(self, path: Path | None) -> str | None:
        return str(path.relative_to(self.root)) if path else None

    def keep_files(self, job: Job, variant: str, result: Measurement) -> dict[str, Any]:
        """Save the data of a failure and any picture, and return the columns that name them."""
        name = f"{job}-{variant}"
        name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:100]}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
        columns, picture = {}, result.picture
        if witness := result.witness:
            inputs: dict[str, Any] = {f"input{index}": array for index, array in enumerate(witness.arrays)}
            with files.replacing(path := self.folder / f"{name}.npz") as draft, draft.open("wb") as stream:
                np.savez(stream, output=witness.output, expected=witness.expected, **inputs)
            columns["evidence"] = self.relative(path)
            if picture is None and witness.output.shape == witness.expected.shape:
                picture = compare.error_picture(witness.output, witness.expected, job.case.output_hw)
        if picture is not None:
            suffix = ".png" if result.picture is None else ".jpg"
            with files.replacing(path := self.folder / f"{name}{suffix}") as draft:
                draft.write_bytes(cv2.imencode(suffix, picture)[1].tobytes())
            columns["picture"] = self.relative(path)
        return columns
