"""The HTTP interface: /predict, /explain, /health, /openapi.json and the playground."""

import gc
import logging
import socket
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel
from starlette.types import ASGIApp, Receive, Scope, Send

from dpcnn.errors import DPCNNError
from dpcnn.inference.explanation import Explanation
from dpcnn.inference.predictor import Predictor
from dpcnn.reporting.pages import render
from dpcnn.server.messages import ExplainRequest, Predictions, PredictRequest, Problem, read_body, respond
from dpcnn.server.service import Service
from dpcnn.terminal import printable

Endpoint = Callable[[Request], Awaitable[Response]]

log = logging.getLogger("dpcnn")


def create_app(predictor: Predictor, name: str) -> FastAPI:
    """An ASGI application. `name` is shown for the model."""
    # FastAPI's own documentation pages load scripts from the internet.
    app = FastAPI(title="dpcnn", version=version("dpcnn"), docs_url=None, redoc_url=None)
    service, classes = Service(predictor), predictor.model.classes
    page = render(
        "dpcnn.server", "playground.html", model_name=name, classes=classes, threshold=predictor.model.mix.threshold
    )
    endpoints = {"/predict": _endpoint(service.predict), "/explain": _endpoint(service.explain)}
    app.post("/predict", name="predict", **_documented(PredictRequest, Predictions))(endpoints["/predict"])
    app.post("/explain", name="explain", **_documented(ExplainRequest, Explanation))(endpoints["/explain"])
    app.add_middleware(_shortcut, endpoints)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "model": printable(name)}

    @app.get("/", include_in_schema=False)
    async def playground() -> HTMLResponse:
        return HTMLResponse(page)

    return app


def run(predictor: Predictor, name: str, host: str, port: int) -> None:
    """Serve until interrupted. Port 0 takes any free one."""
    with _listen(host, port) as listener:
        # No access log: it would slow small requests, and a client may put a text in an address.
        server = uvicorn.Server(uvicorn.Config(create_app(predictor, name), log_level="warning", access_log=False))
        gc.freeze()  # or each full collection would stop the server to walk through all of Numba
        address = f"[{host}]" if ":" in host else host
        log.info("Serving %s at http://%s:%s (Ctrl+C stops it)", name, address, listener.getsockname()[1])
        server.run([listener])


def _endpoint(answer: Callable[[bytearray], Awaitable[Response]]) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        try:
            return await answer(await read_body(request))
        except DPCNNError as error:
            return respond({"detail": str(error)}, 422)
        except HTTPException as error:
            return respond({"detail": error.detail}, error.status_code)

    return endpoint


def _documented(takes: type[BaseModel], gives: type) -> dict[str, Any]:
    """A route's settings for OpenAPI, as its endpoint reads and writes the JSON itself."""
    body = {"required": True, "content": {"application/json": {"schema": takes.model_json_schema()}}}
    return {"openapi_extra": {"requestBody": body}, "responses": {200: {"model": gives}, "4XX": {"model": Problem}}}


def _shortcut(app: ASGIApp, endpoints: dict[str, Endpoint]) -> ASGIApp:
    """Call these endpoints past FastAPI's routing, which takes longer than classifying a short text."""

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        endpoint = scope.get("method") == "POST" and endpoints.get(scope["path"])
        responder = await endpoint(Request(scope, receive)) if endpoint else app
        await responder(scope, receive, send)

    return dispatch


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # the second is for a host name that cannot be encoded
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise DPCNNError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a small answer waits 40 ms behind its header
    return listener
