"""The HTTP interface: /predict, /explain, /health, /openapi.json and the playground."""

from collections.abc import Awaitable, Callable, Iterable
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from dpcnn.errors import DPCNNError
from dpcnn.inference.predictor import Predictor
from dpcnn.reporting.pages import render
from dpcnn.server.guards import Guard, allowed_names
from dpcnn.server.limits import EXPLAIN_BYTES, PREDICT_BYTES, Bodies
from dpcnn.server.messages import SHAPES, Problem, respond
from dpcnn.server.service import Service
from dpcnn.tasks import describe_task
from dpcnn.terminal import printable

Endpoint = Callable[[Request], Awaitable[Response]]


def create_app(predictor: Predictor, name: str, allow_hosts: Iterable[str] = ()) -> FastAPI:
    """An ASGI application. `name` is shown for the model, and `allow_hosts` are as `dpcnn serve --allow-host`."""
    names = allowed_names(allow_hosts)
    # FastAPI's own documentation pages load scripts from the internet.
    app = FastAPI(title="dpcnn", version=version("dpcnn"), docs_url=None, redoc_url=None)
    service = Service(predictor)
    bodies = Bodies()
    endpoints = {
        "/predict": _endpoint(bodies, PREDICT_BYTES, service.predict),
        "/explain": _endpoint(bodies, EXPLAIN_BYTES, service.explain),
    }
    shapes = SHAPES[predictor.task.name]
    app.post("/predict", name="predict", **_documented(shapes.predict, shapes.predictions))(endpoints["/predict"])
    app.post("/explain", name="explain", **_documented(shapes.explain, shapes.explanation))(endpoints["/explain"])
    app.add_middleware(_shortcut, endpoints)
    app.add_middleware(Guard, names)  # the last one added runs first

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "model": printable(name)}

    page = render("dpcnn.server", "playground.html", model_name=name)
    description = {"name": printable(name), "task": describe_task(predictor.task)}

    @app.get("/model", include_in_schema=False)
    async def model() -> Response:
        """For the playground, which may outlive the server that it came from."""
        return respond(description)

    @app.get("/", include_in_schema=False)
    async def playground() -> HTMLResponse:
        return HTMLResponse(page)

    return app


def _endpoint(bodies: Bodies, most_bytes: int, answer: Callable[[bytearray, Request], Awaitable[Response]]) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        body = bytearray()
        try:
            await bodies.read(request, most_bytes, body)
            return await answer(body, request)
        except ClientDisconnect:
            return respond({"detail": "The client left."}, 400)
        except DPCNNError as error:
            return respond({"detail": str(error)}, 422)
        except HTTPException as error:
            return respond({"detail": error.detail}, error.status_code, error.headers)
        finally:
            bodies.release(body)

    return endpoint


def _documented(takes: type[BaseModel], gives: type) -> dict[str, Any]:
    """A route's settings for OpenAPI, as its endpoint reads and writes the JSON itself."""
    body = {"required": True, "content": {"application/json": {"schema": takes.model_json_schema()}}}
    responses = {200: {"model": gives}, "4XX": {"model": Problem}, 503: {"model": Problem}}
    return {"openapi_extra": {"requestBody": body}, "responses": responses}


def _shortcut(app: ASGIApp, endpoints: dict[str, Endpoint]) -> ASGIApp:
    """Call these endpoints past FastAPI's routing, which takes longer than classifying a short text."""

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        endpoint = scope.get("method") == "POST" and endpoints.get(scope["path"])
        responder = await endpoint(Request(scope, receive)) if endpoint else app
        await responder(scope, receive, send)

    return dispatch
