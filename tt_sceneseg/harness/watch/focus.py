"""Which variant of which case the user is working on, and so gets a round's first verdict."""

from collections.abc import Collection, Sequence

from tt_sceneseg.contract.promise import BASELINES, method_of
from tt_sceneseg.harness.watch.watched_files import Reader
from tt_sceneseg.worker.messages import Job


def under_work(jobs: Sequence[Job], readers: Collection[Reader], failed: Collection[Reader]) -> tuple[Job, str]:
    """Choose a job and one of its variants. Where nothing tells them apart, it is the first that is no baseline.

    `readers` have read the files that were just saved, and `failed` did not pass when they last ran.
    """
    probes = {reader.probe for reader in readers}
    variants = {(reader.probe, reader.variant) for reader in readers}

    def likelihood(candidate: tuple[Job, str]) -> tuple[bool, ...]:
        job, variant = candidate
        reader = Reader(job.probe.name, job.case, variant)
        return (
            reader.probe in probes,
            method_of(variant) not in BASELINES,
            (reader.probe, variant) in variants,
            reader in failed,
            reader in readers,
        )

    return max(((job, variant) for job in jobs for variant in job.promises), key=likelihood)
