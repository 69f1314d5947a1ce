"""Serves the page and its API on 127.0.0.1."""

import asyncio
import errno
import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from envs.support import UsageError, say
from training.play import views
from training.play.api import Api
from training.play.guards import Guard, Json, read_json, refusal
from training.play.lobby import Lobby

HOST = "127.0.0.1"
_PAGE_FOLDER = Path(__file__).with_name("page")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_Result = TypeVar("_Result")


async def _in_thread(function: Callable[..., _Result], *arguments: object) -> _Result:
    """Call `function` in a daemon thread.

    In a thread pool, an agent that hangs would block other tabs and Ctrl-C. Here it blocks neither.
    """
    future: Future[_Result] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        raise HTTPException(503, "the server has stopped") from None


async def _refuse(request: Request, error: Exception) -> Response:
    """Return the response for a refused request, and print any traceback of the user's code."""
    if isinstance(error, HTTPException):
        return refusal(error)
    if isinstance(error, UsageError) and error.trace:
        say(*error.trace.splitlines())
    return refusal(HTTPException(400, str(error)))


def make_app(lobby: Lobby) -> Starlette:
    """Return the ASGI app that serves the page and the games of `lobby`."""
    api = Api(lobby)
    menu = views.menu(lobby)
    files = {file.name: file for file in _PAGE_FOLDER.iterdir() if file.suffix in _MEDIA_TYPES}

    async def page(request: Request) -> Response:
        file = files.get(request.path_params.get("name", "index.html"))
        if file is None:
            raise HTTPException(404)
        return Response(file.read_bytes(), media_type=_MEDIA_TYPES[file.suffix])

    async def get_menu(request: Request) -> Response:
        return Json(menu)

    async def about_game(request: Request) -> Response:
        body = await read_json(request)
        return Json(await _in_thread(api.ask_about_game, request.path_params["name"], body))

    async def open_table(request: Request) -> Response:
        body = await read_json(request)
        return Json(await _in_thread(api.open, body))

    async def still_open(request: Request) -> Response:
        return Json(api.still_open(request.query_params.getlist("id")))

    async def state(request: Request) -> Response:
        return Json(await _in_thread(api.state, request.path_params["key"]))

    async def record(request: Request) -> Response:
        line = await _in_thread(api.record, request.path_params["key"])
        return Response(line, media_type="application/jsonl")

    async def command(request: Request) -> Response:
        key = request.path_params["key"]
        name = request.path_params["name"]
        body = await read_json(request)
        return Json(await _in_thread(api.command, key, name, body))

    routes = [
        Route("/", page),
        Route("/{name}", page),
        Route("/api/menu", get_menu),
        Route("/api/games/{name}", about_game, methods=["POST"]),
        Route("/api/tables", open_table, methods=["POST"]),
        Route("/api/tables", still_open),
        Route("/api/tables/{key}", state),
        Route("/api/tables/{key}/record", record),
        Route("/api/tables/{key}/{name}", command, methods=["POST"]),
    ]
    handlers = {HTTPException: _refuse, UsageError: _refuse}
    return Starlette(routes=routes, middleware=[Middleware(Guard)], exception_handlers=handlers)


def listen(port: int) -> socket.socket:
    """Return a socket that listens on a port of 127.0.0.1, or with 0 on any free one.

    Raises:
        UsageError: the port is in use, or is not allowed.
    """
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        is_in_use = error.errno == errno.EADDRINUSE
        reason = "it is in use" if is_in_use else os.strerror(error.errno or 0).lower()
        raise UsageError(
            f"cannot listen on port {port}: {reason}. Choose another; --port 0 takes any."
        ) from None
    # Without this, each answer's body would wait 40 ms after its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def make_server(app: ASGIApp) -> uvicorn.Server:
    """Return a quiet server for `app` that speaks only HTTP, and trusts no proxy."""
    config = uvicorn.Config(
        app,
        log_level="error",
        timeout_graceful_shutdown=1,
        ws="none",
        lifespan="off",
        proxy_headers=False,
    )
    return uvicorn.Server(config)


def serve(lobby: Lobby, listener: socket.socket, browse: bool) -> None:
    """Print the page's address, and serve until Ctrl-C.

    Args:
        lobby: the games on offer.
        listener: the socket from `listen`.
        browse: open the page in a browser, if the command runs in a terminal.
    """
    server = make_server(make_app(lobby))
    _, port = listener.getsockname()
    address = f"http://{HOST}:{port}/"
    with suppress(KeyboardInterrupt):
        print(address, flush=True)
        say(
            "Open that address in a browser. Ctrl-C stops the server, and games that are not "
            "saved end with it."
        )
        if browse and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.run([listener])
