"""Requests go straight to the application, so that the names in them are never looked up."""

import asyncio
from types import SimpleNamespace

import httpx
import pytest

import dpcnn
from dpcnn.errors import DPCNNError
from dpcnn.server.app import create_app
from dpcnn.server.listening import make_server


@pytest.fixture(scope="module")
def predictor(model_path):
    return dpcnn.load(model_path, threads=1)


def ask(app, host, origin=None, arrived_at="127.0.0.1", method="POST", path="/predict"):
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url=f"http://{arrived_at}:8000")
    headers = {"Host": host, "Content-Type": "text/plain"} | ({"Origin": origin} if origin else {})
    return asyncio.run(client.request(method, path, headers=headers, content='{"texts": ["refund"]}'))


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("127.0.0.1:8000", None, 200),
        ("LOCALHOST:8000", "http://localhost:8000", 200),
        ("[::1]:9000", "http://[::1]:9000", 200),
        ("other.example:8000", None, 403),
        ("other.example:8000", "http://other.example:8000", 403),
        ("localhost.other.example", None, 403),
        ("127.0.0.1.other.example", None, 403),
        ("other.example@localhost", None, 403),
        ("127.0.0.1:8000", "https://other.example", 403),
        ("127.0.0.1:8000", "http://127.0.0.1:3000", 403),
        ("127.0.0.1:8000", "null", 403),
    ],
)
def test_on_loopback_only_its_own_names_and_pages_are_answered(predictor, host, origin, status):
    assert ask(create_app(predictor, "m"), host, origin).status_code == status


@pytest.mark.parametrize("path", ["/", "/health", "/openapi.json"])
@pytest.mark.parametrize("arrived_at", ["127.0.0.1", "[::1]", "[::ffff:127.0.0.1]"])
def test_every_page_is_guarded_and_the_refusal_names_the_flag(predictor, path, arrived_at):
    response = ask(create_app(predictor, "m"), "other.example", None, arrived_at, "GET", path)
    assert response.status_code == 403
    assert "--allow-host" in response.json()["detail"]


@pytest.mark.parametrize("allowed", [["tickets.example"], "Tickets.Example:8443", ["https://tickets.example/"]])
def test_an_allowed_name_serves_as_host_and_as_origin(predictor, allowed):
    app = create_app(predictor, "m", allow_hosts=allowed)
    assert ask(app, "tickets.example", "https://tickets.example:8443").status_code == 200
    assert ask(app, "127.0.0.1:8000", "https://tickets.example").status_code == 200
    assert ask(app, "tickets.example", "https://other.example").status_code == 403
    assert ask(app, "other.example", arrived_at="192.0.2.1").status_code == 403


def test_opened_to_other_machines_it_takes_any_name_but_no_foreign_page(predictor):
    everywhere = SimpleNamespace(getsockname=lambda: ("0.0.0.0", 8000))
    served = make_server(predictor, "m", everywhere, ()).config.app
    for app, arrived_at in [(served, "127.0.0.1"), (create_app(predictor, "m"), "192.0.2.1")]:
        assert ask(app, "classifier:8000", "http://classifier:8000", arrived_at).status_code == 200
        assert ask(app, "classifier:8000", "https://other.example", arrived_at).status_code == 403


@pytest.mark.parametrize("name", ["", "*.example.com", "a.example,b.example", "a.example/path"])
def test_a_malformed_name_is_an_error(predictor, name):
    with pytest.raises(DPCNNError, match="is not a host name"):
        create_app(predictor, "m", allow_hosts=[name])
