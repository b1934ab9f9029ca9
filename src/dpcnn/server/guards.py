"""Keep other sites' pages from using the server through a visitor's browser."""

import ipaddress
import re
from collections.abc import Iterable
from functools import lru_cache

from starlette.types import ASGIApp, Receive, Scope, Send

from dpcnn.errors import DPCNNError
from dpcnn.server.messages import respond

ANY_HOST = "*"
_ADDRESS = re.compile(r"(?:https?://)?(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+?)\.?)(?::\d+)?/?", re.ASCII)


def allowed_names(allow_hosts: Iterable[str] | str) -> frozenset[str]:
    """The bare host names, as requests are compared with them."""
    names = set()
    for given in [allow_hosts] if isinstance(allow_hosts, str) else allow_hosts:
        name = given if given == ANY_HOST else _host_name(given)
        if not name:
            raise DPCNNError(f"{given!r} is not a host name. Give each in full and in ASCII, like tickets.example.com.")
        names.add(name)
    return frozenset(names)


class Guard:
    """Middleware that answers 403 to a foreign `Host` or `Origin`.

    A page reaches a private server in two ways. It posts to it, and the browser names the page in `Origin`. Or it
    points its own domain at the server's address (DNS rebinding), and the browser names that domain in `Host`.
    """

    def __init__(self, app: ASGIApp, names: frozenset[str]) -> None:
        self._app, self._names = app, names

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        cause = self._refusal(scope) if scope["type"] == "http" else None
        responder = respond({"detail": cause}, 403) if cause else self._app
        await responder(scope, receive, send)

    def _refusal(self, scope: Scope) -> str | None:
        headers = dict(scope["headers"])
        host = headers.get(b"host", b"").decode("latin-1").lower()
        origin = headers.get(b"origin", b"").decode("latin-1").lower()
        arrived_at, _ = scope.get("server") or ("", None)
        cure = "If that name is yours, start the server with --allow-host NAME."
        if host and not self._answers_to(_host_name(host), arrived_at):
            return f"This server does not answer to the host {host!r:.100}. {cure}"
        if origin and origin.partition("://")[2] != host and _host_name(origin) not in self._names:
            return f"This server does not answer pages from {origin!r:.100}. {cure}"
        return None

    def _answers_to(self, name: str, arrived_at: str) -> bool:
        if name == "localhost" or _ip_address(name):  # no site can rebind these
            return True
        if self._names:
            return name in self._names or ANY_HOST in self._names
        return not is_loopback(arrived_at)  # other machines know this one by names that we cannot guess


def is_loopback(address: str) -> bool:
    parsed = _ip_address(address.removeprefix("::ffff:"))
    return parsed is not None and parsed.is_loopback


def _host_name(address: str) -> str:
    """Without scheme or port; empty if `address` is malformed."""
    found = _ADDRESS.fullmatch(address.lower())
    return (found["ipv6"] or found["name"]) if found else ""


@lru_cache(64)  # parsing takes a tenth of a small request's time
def _ip_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None
