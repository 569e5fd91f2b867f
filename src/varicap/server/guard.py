"""What every request must pass: its Host, its Origin, any token, and its size."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UPLOAD_BYTES = 32 << 20
_TOO_LARGE = f"The upload is over {MAX_UPLOAD_BYTES >> 20} MiB, which is the limit. Shrink it."
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors "
    "'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Guard:
    """The check of each request. Without a token only local names pass, against DNS rebinding."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > MAX_UPLOAD_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-cache")
            await send(message)

        answer = self._stop(Request(scope)) or self._app
        await answer(scope, receive_within_limit, send_with_headers)

    def _stop(self, request: Request) -> Response | None:
        host = request.headers.get("host", "")
        try:
            address = urlsplit(f"//{host}")
            name, port = address.hostname, address.port or ""
            origin = urlsplit(request.headers.get("origin", f"//{host}"))
        except ValueError:
            return _refusal(400, "The Host or the Origin is no address.")
        if self._token is None and not is_loopback(name):
            return _refusal(403, "This server answers only as localhost.")
        if origin.netloc != host:
            return _refusal(403, "Requests from other sites are refused.")
        if self._token is not None:
            cookie = f"varicap-token-{port}"  # cookies don't tell ports apart
            if request.url.path == "/" and self._is_token(request.query_params.get("token", "")):
                welcome = RedirectResponse("/", 303)  # which takes the token out of the address bar
                welcome.set_cookie(cookie, self._token, httponly=True, samesite="lax")
                return welcome
            bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
            if not (self._is_token(bearer) or self._is_token(request.cookies.get(cookie, ""))):
                return _refusal(401, "Open the address that was printed, or send its Bearer token.")
        length = request.headers.get("content-length", "")
        return (
            _refusal(413, _TOO_LARGE)
            if length.isdecimal() and int(length) > MAX_UPLOAD_BYTES
            else None
        )

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(errors="replace"), str(self._token).encode())


def _refusal(status: int, cause: str) -> Response:
    return JSONResponse({"detail": cause}, status)
