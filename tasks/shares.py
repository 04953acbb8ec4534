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
from prefect.states import Crashed, State

from tasks import FRESH, as_it_is, named
from tt_sceneseg.harness import runner
from tt_sceneseg.harness.agenda import Agenda
from tt_sceneseg.harness.share import Share
from tt_sceneseg.harness.split import Launch
from tt_sceneseg.system.errors import InputError

DEPLOYMENT = "tt-sceneseg-share/share"
ASKING_INTERVAL_S = 2

_run_share = task(name="run a share", **FRESH)(runner.run_share)


@contextmanager
def launcher(agenda: Agenda, hooks: runner.Hooks) -> Iterator[Launch]:
    """Yield the function that starts a share.

    That returns another, which tells how the share ended: None if it has not, "" if it ended well, or else the cause.
    """
    remote_shares: list[_RemoteShare] = []

    def launch(share: Share) -> Callable[[], str | None]:
        is_on_this_host = share.board.isdigit()
        if is_on_this_host:
            share_task = named(_run_share, f"device {share.board}")
            return partial(_ending, share_task.submit(as_it_is(agenda), as_it_is(share), as_it_is(hooks)))
        remote = _RemoteShare(share)
        remote_shares.append(remote)
        return remote.ending

    try:
        yield launch
    finally:
        for remote in remote_shares:
            remote.give_up()


def _ending(future: PrefectFuture) -> str | None:
    try:
        error = future.result(timeout=0, raise_on_failure=False)
    except TimeoutError:
        return None
    return str(error or "")


class _RemoteShare:
    """A share that is a flow run of its own, in the work queue of another host's card."""

    def __init__(self, share: Share) -> None:
        try:
            flow_run = run_deployment(
                DEPLOYMENT,
                parameters={"folder": str(share.folder)},
                flow_run_name=f"{share.run_id} on {share.board}",
                work_queue_name=share.board,
                timeout=0,
                as_subflow=False,
            )
        except ObjectNotFound:
            raise InputError(f"the Prefect server has no deployment {DEPLOYMENT}; see docs/cards.md") from None
        self._id: UUID = flow_run.id  # type: ignore[union-attr]
        self._asked_at = 0.0
        self._has_ended = False

    def ending(self) -> str | None:
        if time.monotonic() - self._asked_at < ASKING_INTERVAL_S:
            return None
        self._asked_at = time.monotonic()
        state = self._state()
        if state is None or not state.is_final():
            return None
        self._has_ended = True
        if state.is_completed():
            return ""
        return state.message or str(state.name)

    def give_up(self) -> None:
        """Mark it as crashed. Otherwise it would stay Running for good, or start when its Prefect worker is back."""
        if self._has_ended:
            return
        crashed: State = Crashed(message="The run no longer waits for this share.")
        with suppress(Exception), get_client(sync_client=True) as client:
            client.set_flow_run_state(self._id, crashed, force=True)

    def _state(self) -> State | None:
        """Ask the server. While that is gone, only the share's pulse tells whether it is alive."""
        with suppress(Exception), get_client(sync_client=True) as client:
            return client.read_flow_run(self._id).state
        return None
