"""The process behind `dpcnn serve`: its socket, its connections and how it stops."""

import asyncio
import gc
import logging
import socket
from collections.abc import Sequence

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from dpcnn.errors import DPCNNError
from dpcnn.inference.predictor import Predictor
from dpcnn.server import limits
from dpcnn.server.app import create_app
from dpcnn.server.guards import ANY_HOST, is_loopback

log = logging.getLogger("dpcnn")


def run(predictor: Predictor, name: str, host: str, port: int, allow_hosts: Sequence[str] = ()) -> None:
    """Serve until interrupted. Port 0 takes any free one."""
    with listen(host, port) as listener:
        server = make_server(predictor, name, listener, allow_hosts)
        gc.freeze()  # or each full collection would stop the server to walk through all of Numba
        address, port = listener.getsockname()[:2]
        address = f"[{address}]" if ":" in address else address
        log.info("Serving %s at http://%s:%s (Ctrl+C stops it)", name, address, port)
        server.run([listener])


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # the second is for a host name that cannot be encoded
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise DPCNNError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a small answer waits 40 ms behind its header
    return listener


def make_server(predictor: Predictor, name: str, listener: socket.socket, allow_hosts: Sequence[str]) -> uvicorn.Server:
    if not allow_hosts and not is_loopback(listener.getsockname()[0]):
        allow_hosts = [ANY_HOST]  # it was opened to other machines, which know it by names that we cannot guess
    app = create_app(predictor, name, allow_hosts)
    # No access log: it would slow small requests, and a client may put a text in an address.
    return uvicorn.Server(uvicorn.Config(app, http=_Connection, log_level="warning", access_log=False))


class _Connection(HttpToolsProtocol):
    """Uvicorn would wait for ever on a client that stalls in its headers, or does not read its answer."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline = self.loop.call_later(limits.UPLOAD_SECONDS, self._drop_if_idle)

    def on_response_complete(self) -> None:
        self._deadline.cancel()
        self._deadline = self.loop.call_later(limits.UPLOAD_SECONDS, self._drop_if_idle)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        super().shutdown()
        self.loop.call_later(limits.STOP_SECONDS, self.transport.abort)  # which ends its request as if the client left

    def _drop_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete or self.flow.write_paused:
            self.transport.abort()
