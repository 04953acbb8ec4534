import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route
from starlette.testclient import TestClient

from flows.server import app


@pytest.mark.parametrize(("locked", "status"), [(0, 201), (3, 201), (app.TRIES, 503)])
def test_a_request_that_meets_a_locked_database_is_made_again(monkeypatch, locked, status):
    bodies = []

    async def submit(request):
        bodies.append(await request.body())
        if len(bodies) <= locked:
            raise OSError("database is locked")
        return Response(status_code=201)

    monkeypatch.setattr(app, "PAUSE_S", 0)
    handlers = {Exception: lambda *_: Response(status_code=503)}
    server = app.patient(Starlette(routes=[Route("/", submit, methods=["POST"])], exception_handlers=handlers))
    assert TestClient(server, raise_server_exceptions=False).post("/", content=b"form").status_code == status
    assert bodies == [b"form"] * min(locked + 1, app.TRIES)
