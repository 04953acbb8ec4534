"""The command that runs a row again, and the cases that this takes."""

import json
import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

from tt_sceneseg.contract.sizes import SCAN
from tt_sceneseg.harness.listing import EVERY
from tt_sceneseg.harness.options import Options
from tt_sceneseg.results.store.rows import Status
from tt_sceneseg.worker.messages import Job, plain_text

Cases = Sequence[tuple[str, str]]  # the name of each one's probe, and its id


class Rerun(NamedTuple):
    """What must run in one worker for a row to go wrong again."""

    jobs: Sequence[Job]  # the row's own is the last
    variants: Sequence[str] = ()  # of any of them; none are needed for a job that runs alone


def command(options: Options, cases: Cases, variants: Sequence[str] = (), status: str = Status.NOT_RUN) -> str:
    """The command that runs these cases again, for a row that has this status."""
    probes = list(dict.fromkeys(probe for probe, _ in cases))
    case_ids = list(dict.fromkeys(case for _, case in cases if case != EVERY))
    words = ["tt-sceneseg", "run", "--backend", options.backend]
    words += _repeated("--probe", [options.spec_of(probe) for probe in probes])
    words += _repeated("--case", case_ids)
    words += _repeated("--variant", variants)
    words += ["--seed", str(options.seed)]
    if options.weights != "auto":
        words += ["--weights", options.weights]
    words += ["--channel-order", options.channel_order, "--results", options.results]
    unusual = options.model_dump(include={"device", "timeout", "scan", "ref"}, exclude_defaults=True)
    if case_ids and SCAN not in (*probes, *case_ids):  # then nothing that it runs draws any sizes
        unusual.pop("scan", None)
    for name, value in unusual.items():
        words += [f"--{name}", str(value)]
    words += _repeated("--samples", options.samples)
    # A retry has a new worker, and the watcher has one of its own. Neither would have run the earlier cases.
    if len(cases) > 1 and status in (Status.HUNG, Status.CRASHED):
        words += ["--retries", "0"]
    elif status == Status.HUNG:
        words.append("--watcher")
    return plain_text(shlex.join(words))


def _repeated(flag: str, values: Sequence[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def as_column(cases: Cases) -> str:
    """The value of the column `reproduce_cases`."""
    return json.dumps(cases, ensure_ascii=False)


def cases_of(probe: str, case: str, column: Any) -> Cases:
    """The cases that a row's command runs, given the row's `reproduce_cases`. If that is null, it runs its own."""
    if not isinstance(column, str):
        return [(probe, case)]
    return [(its_probe, its_id) for its_probe, its_id in json.loads(column)]
