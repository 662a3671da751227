"""The service as a whole: its routes, how it answers a mistake, and the socket that it listens on."""

import os
import re
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

import fedsom
from fedsom.base.errors import FedsomError
from fedsom.base.progress import log
from fedsom.server import api, limits, page_routes
from fedsom.server.guard import Guard, is_loopback
from fedsom.server.limits import TooLargeError
from fedsom.server.served_map import ServedMap
from fedsom.server.table_worker import TableWorker

TOKEN_VARIABLE = "FEDSOM_TOKEN"
_TOKEN_BYTES = 32
_USABLE_TOKEN = re.compile(r"[A-Za-z0-9_-]{16,}")  # too long to guess, and the same in an address as in a header
_SECONDS_TO_STOP = 5  # for requests in flight, after Ctrl-C

_DESCRIPTION = (
    'Verdicts, neighbours, explanations and paths from one saved map. A mistake gets a 4xx status and {"detail": "…"}. '
    f"Notes come in the header {api.NOTES_HEADER}, as a JSON list. A request may hold {limits.MAX_JSON_BYTES >> 20} MB "
    f"of JSON or a file of {limits.MAX_BODY_BYTES >> 20} MB, with {limits.MAX_ROWS:,} rows (else 413). "
    f"{limits.MAX_IN_FLIGHT} requests may be in flight at once (else 429)."
)


def create_app(map_file: Path, token: str, host: str = "127.0.0.1") -> FastAPI:
    """The ASGI application for a saved map. `host` is the address that it will listen on."""
    worker = TableWorker()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        worker.close()

    app = FastAPI(
        title="fedsom",
        version=fedsom.__version__,
        description=_DESCRIPTION,
        docs_url=None,  # those pages load their scripts from the network
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
    )
    app.state.served_map = ServedMap(map_file)
    app.state.table_worker = worker
    for router in (api.router, api.health_router, page_routes.router):
        app.include_router(router)
    for mistake in (FedsomError, TooLargeError, RequestValidationError):
        app.add_exception_handler(mistake, _answer_mistake)
    app.add_exception_handler(Exception, _answer_failure)
    app.add_middleware(Guard, token=token, host=host)
    return app


def serve(map_file: Path, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. `announce` gets the address, with the token, once requests can be sent."""
    token = os.environ.get(TOKEN_VARIABLE) or secrets.token_urlsafe(_TOKEN_BYTES)
    if not _USABLE_TOKEN.fullmatch(token):
        raise FedsomError(f"{TOKEN_VARIABLE} must be 16 or more letters, digits, - or _. Unset it for a random token.")
    with _listen(host, port) as listener:
        app = create_app(map_file, token, host)
        name = f"[{host}]" if ":" in host else host
        announce(f"http://{name}:{listener.getsockname()[1]}/?token={token}")
        if not is_loopback(host):
            log.warning("Other machines can reach this service, and its traffic and token are not encrypted.")
        log.info("Open that address in a browser, or send rows to /api/place. Ctrl-C stops the service.")
        config = uvicorn.Config(
            app,
            log_level="error",
            access_log=False,  # it would hold the token
            server_header=False,
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=_SECONDS_TO_STOP,
        )
        with suppress(KeyboardInterrupt):  # uvicorn raises the signal again, once it has stopped
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    if not host:
        raise FedsomError("--host needs a name or an address, such as 127.0.0.1.")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise FedsomError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or an answer's body waits 40 ms behind its headers
    return listener


async def _answer_mistake(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        message = " ".join(f"{problem['loc'][-1]}: {problem['msg']}." for problem in error.errors())
    else:
        message = str(error)
    status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE if isinstance(error, TooLargeError) else HTTPStatus.BAD_REQUEST
    return JSONResponse({"detail": message.encode(errors="backslashreplace").decode()}, status)


async def _answer_failure(_: Request, error: Exception) -> JSONResponse:
    """The server then writes the traceback to stderr."""
    message = "The service failed on this request. Its terminal has the details."
    return JSONResponse({"detail": message}, HTTPStatus.INTERNAL_SERVER_ERROR)
