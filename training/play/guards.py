"""Keeps other web sites away from the server, and the page away from other sites."""

import json
import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY = 16_384

# Any port is allowed, since a tunnel may forward the server to another one.
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?", re.IGNORECASE)
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "style-src-attr 'unsafe-inline'",
    "connect-src 'self'",
    "img-src data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
)
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "; ".join(_CONTENT_SECURITY_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Json(JSONResponse):
    """A response that escapes all but ASCII, since a label need not be valid Unicode."""

    def render(self, content: object) -> bytes:
        """Return the response's body."""
        return json.dumps(content, allow_nan=False).encode()


def refusal(error: HTTPException) -> Json:
    """Return the response that tells the page why its request was refused."""
    return Json({"error": error.detail}, error.status_code, error.headers)


class Guard:
    """Middleware that refuses foreign and oversized requests, and sends the security headers."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one request."""

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        objection = _objection(Headers(scope=scope)) if scope["type"] == "http" else None
        respond = self._app if objection is None else refusal(objection)
        await respond(scope, receive, send_with_headers)


async def read_json(request: Request) -> object:
    """Return a request's JSON.

    The request must say that it is JSON. Another site can send that type only after a CORS
    preflight, which this server does not answer.

    Raises:
        HTTPException: the request has another type, is too large, or is not JSON.
    """
    media_type, _, _ = request.headers.get("content-type", "").partition(";")
    if media_type.strip().lower() != "application/json":
        raise HTTPException(415, "the request must have the Content-Type application/json")
    body = b""
    # A request that comes in chunks announces no length, so `Guard` could not check it.
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY:
            raise _too_large()
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise HTTPException(400, "the request is not JSON") from None


def _objection(headers: Headers) -> HTTPException | None:
    """Return why a request with these headers is refused, if it is."""
    host = headers.get("host", "")
    # Another site can point its own domain name at this machine (DNS rebinding).
    if not _LOCAL_HOST.fullmatch(host):
        return HTTPException(403, "this server answers only to the Host 127.0.0.1 or localhost")
    if headers.get("origin") not in (None, f"http://{host}"):
        return HTTPException(403, "this server answers only its own page, and no other Origin")
    length = headers.get("content-length", "")
    if length.isdecimal() and float(length) > MAX_BODY:
        return _too_large()
    return None


def _too_large() -> HTTPException:
    return HTTPException(413, f"the request is larger than the limit of {MAX_BODY:,} bytes")
