"""What our server serves: Prefect's API and UI, and the runs' reports beside them."""

import asyncio

from prefect.server.api.server import create_app as create_prefect_app
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from flows.server.own_server import REPORTS, prefect_home

TRIES = 8
PAUSE_S = 0.1  # before the second try; it doubles for each further one
TRY_AGAIN = 503


def create_app() -> ASGIApp:
    folder = prefect_home() / REPORTS
    folder.mkdir(exist_ok=True)
    app = create_prefect_app()
    app.mount(f"/{REPORTS}", StaticFiles(directory=folder, follow_symlink=True))
    reports_route = app.router.routes.pop()
    app.router.routes.insert(0, reports_route)  # the UI's route would answer for every path
    return patient(app)


def patient(app: ASGIApp) -> ASGIApp:
    """Make a request again if the app answers that the client should.

    SQLite refuses a write at once if another came since its transaction began. Prefect then rolls back and answers
    503. Its Python client tries again, but its UI does not.
    """

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await app(scope, receive, send)
            return
        request = _Request(app, scope, receive, send)
        for tries_made in range(TRIES):
            if await request.is_answered(is_last_try=tries_made == TRIES - 1):
                return
            await asyncio.sleep(PAUSE_S * 2**tries_made)

    return serve


class _Request:
    """A request that can be put to the app several times."""

    def __init__(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        self._app = app
        self._scope = scope
        self._receive = receive
        self._send = send
        self._received: list[Message] = []  # what earlier tries have read of the request

    async def is_answered(self, is_last_try: bool) -> bool:
        """Make one try. A refusal reaches the client only from the last."""
        unread = list(self._received)
        is_refused = False

        async def receive_again() -> Message:
            if unread:
                return unread.pop(0)
            self._received.append(await self._receive())
            return self._received[-1]

        async def send_unless_refused(message: Message) -> None:
            nonlocal is_refused
            if message.get("status") == TRY_AGAIN and not is_last_try:
                is_refused = True
            if not is_refused:
                await self._send(message)

        try:
            await self._app(dict(self._scope), receive_again, send_unless_refused)
        except Exception:  # Starlette raises the cause again once it has answered
            if not is_refused:
                raise
        return not is_refused
