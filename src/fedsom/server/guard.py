"""The checks that every request passes before any of its body is read."""

import ipaddress
import secrets
import socket
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fedsom.server import limits

HEALTH_PATH = "/api/health"  # it tells nothing of the map, so a monitor needs no token
PAGE_PATH = "/"  # a browser's address bar can send no header, so here the token may be in the query

_SAFETY_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",  # the page's address holds the token
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_ADVICE_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "1"},
}


class Refusal(NamedTuple):
    status: HTTPStatus
    reason: str


class Guard:
    """ASGI middleware. It runs on the event loop's one thread, so its count needs no lock."""

    def __init__(self, app: ASGIApp, token: str, host: str) -> None:
        self._app = app
        self._token = token.encode()
        self._host = host.lower()
        self._n_in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SAFETY_HEADERS)
            await send(message)

        if (refusal := self._refusal(scope)) is not None:
            response = JSONResponse({"detail": refusal.reason}, refusal.status, _ADVICE_HEADERS.get(refusal.status))
            await response(scope, receive, send_with_headers)
            return
        self._n_in_flight += 1
        try:
            await self._app(scope, receive, send_with_headers)
        finally:
            self._n_in_flight -= 1

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if not self._is_own_name(_name_in(host)):
            return Refusal(HTTPStatus.FORBIDDEN, "The Host header is not this service's. Use the address it printed.")
        if "origin" in headers and headers["origin"].lower() not in (f"http://{host}", f"https://{host}"):
            return Refusal(HTTPStatus.FORBIDDEN, "Pages from another origin may not call this service.")
        if scope["path"] == HEALTH_PATH:
            return None
        if not secrets.compare_digest(_given_token(scope, headers).encode(), self._token):
            reason = 'Send the header "Authorization: Bearer TOKEN", with the token in the address that serve printed.'
            return Refusal(HTTPStatus.UNAUTHORIZED, reason)
        if self._n_in_flight >= limits.MAX_IN_FLIGHT:
            reason = f"The service is at its limit of {limits.MAX_IN_FLIGHT} requests at once. Try again."
            return Refusal(HTTPStatus.TOO_MANY_REQUESTS, reason)
        return None

    def _is_own_name(self, name: str) -> bool:
        """Another name is how a foreign page reaches a local port: its owner points that name at this machine."""
        if is_loopback(name) or name == self._host:
            return True
        return not is_loopback(self._host) and (_is_address(name) or name == socket.gethostname().lower())


def is_loopback(name: str) -> bool:
    return name == "localhost" or (_is_address(name) and ipaddress.ip_address(name).is_loopback)


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _name_in(host_header: str) -> str:
    """Without the port, which a tunnel may change. Empty if the header is malformed."""
    try:
        parts = urlsplit(f"//{host_header}")
    except ValueError:
        return ""
    return (parts.hostname or "") if parts.netloc == host_header and "@" not in host_header else ""


def _given_token(scope: Scope, headers: Headers) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    return QueryParams(scope["query_string"]).get("token", "") if scope["path"] == PAGE_PATH else ""
