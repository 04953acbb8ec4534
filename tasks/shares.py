"""Prefect starts the shares of a split night: as tasks on this host, and through a work queue on another."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from uuid import UUID

from prefect import task
from prefect.client.orchestration import get_client
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.futures import PrefectFuture
from prefect.states import Crashed
from prefect.utilities.annotations import quote

from tasks import FRESH, named
from tt_sceneseg.harness import runner
from tt_sceneseg.harness.agenda import Agenda
from tt_sceneseg.harness.share import Share
from tt_sceneseg.harness.split import Launch
from tt_sceneseg.system.errors import InputError

DEPLOYMENT = "tt-sceneseg-share/share"
ASK_S = 2

_run_share = task(name="run a share", **FRESH)(runner.run_share)


@contextmanager
def launcher(agenda: Agenda, hooks: runner.Hooks) -> Iterator[Launch]:
    queued: list[_Queued] = []

    def launch(share: Share) -> Callable[[], str | None]:
        if not share.board.isdigit():
            queued.append(_Queued(share))
            return queued[-1].ending
        its = named(_run_share, f"device {share.board}")
        return partial(_ending, its.submit(quote(agenda), quote(share), quote(hooks)))

    try:
        yield launch
    finally:
        for each in queued:
            each.give_up()


def _ending(future: PrefectFuture) -> str | None:
    try:
        result = future.result(timeout=0, raise_on_failure=False)
    except TimeoutError:
        return None
    return str(result or "")


class _Queued:
    def __init__(self, share: Share) -> None:
        name, parameters = f"{share.run_id} on {share.board}", {"folder": str(share.folder)}
        try:
            started = run_deployment(
                DEPLOYMENT,
                parameters=parameters,
                flow_run_name=name,
                work_queue_name=share.board,
                timeout=0,
                as_subflow=False,
            )
        except ObjectNotFound:
            raise InputError(f"the Prefect server has no deployment {DEPLOYMENT}; see docs/cards.md") from None
        self._id: UUID = started.id  # type: ignore[union-attr]
        self._asked_at, self._is_final = 0.0, False

    def ending(self) -> str | None:
        if time.monotonic() - self._asked_at > ASK_S:
            self._asked_at = time.monotonic()
            with suppress(Exception), get_client(sync_client=True) as client:  # without the server, its pulse tells
                if (state := client.read_flow_run(self._id).state) and state.is_final():
                    self._is_final = True
                    return "" if state.is_completed() else state.message or str(state.name)
        return None

    def give_up(self) -> None:
        """Or it would stay Running for good, or start when its Prefect worker comes back."""
        if not self._is_final:
            with suppress(Exception), get_client(sync_client=True) as client:
                client.set_flow_run_state(
                    self._id, Crashed(message="The run no longer waits for this share."), force=True
                )
