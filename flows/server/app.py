"""What our server serves: Prefect's API and UI, and the runs' reports beside them."""

import asyncio

from prefect.server.api.server import create_app as create_prefect_app
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from flows.server.own_server import REPORTS, prefect_home

TRIES, PAUSE_S = 8, 0.1


def create_app() -> ASGIApp:
    app, folder = create_prefect_app(), prefect_home() / REPORTS
    folder.mkdir(exist_ok=True)
    app.mount(f"/{REPORTS}", StaticFiles(directory=folder, follow_symlink=True))
    app.router.routes.insert(0, app.router.routes.pop())  # the UI answers every other path
    return patient(app)


def patient(app: ASGIApp) -> ASGIApp:
    """SQLite refuses a write at once if another came since its transaction began.

    Prefect then rolls back and answers 503, for the client to try again. Its UI does not, so we do.
    """

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        heard: list[Message] = []
        for attempt in range(TRIES):
            if not await _is_refused(app, dict(scope), heard, receive, send, last=attempt == TRIES - 1):
                return None
            await asyncio.sleep(PAUSE_S * 2**attempt)

    return serve


async def _is_refused(
    app: ASGIApp, scope: Scope, heard: list[Message], receive: Receive, send: Send, last: bool
) -> bool:
    """One try. `heard` has what earlier ones have read of the request."""
    unread, refused = list(heard), False

    async def again() -> Message:
        if not unread:
            heard.append(await receive())
            return heard[-1]
        return unread.pop(0)

    async def unless_refused(message: Message) -> None:
        nonlocal refused
        refused = refused or (message.get("status") == 503 and not last)
        if not refused:
            await send(message)

    try:
        await app(scope, again, unless_refused)
    except Exception:  # Starlette raises the cause again once it has answered
        if not refused:
            raise
    return refused
