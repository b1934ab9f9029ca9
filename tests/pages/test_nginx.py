"""The server behind a real nginx, with the configuration that the docs give. Only its ports are changed."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect
from servers import serving, wait_until

import dpcnn

NGINX = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
DOCS = (Path(__file__).parents[2] / "docs/deployment.md").read_text("utf-8")
HOST = re.search(r"--allow-host ([\w.]+)`", DOCS)[1]

pytestmark = pytest.mark.skipif(not NGINX, reason="nginx is not installed")


@pytest.fixture
def predictor(model_path):
    return dpcnn.load(model_path, threads=1)


@contextmanager
def proxying(server, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    block = re.search(r"```nginx\n(.*?)```", DOCS, re.DOTALL)[1]
    block = block.replace(":8000", f":{server.port}").replace("listen 80;", f"listen 127.0.0.1:{port};")
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    main = "daemon off; master_process off; pid pid; error_log errors warn; events {}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {temporary} {block} }}")
    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "errors"]) as nginx:
        try:
            wait_until((folder / "pid").exists)
            yield port
        finally:
            nginx.terminate()


def test_requests_pass_through_whole_and_foreign_ones_are_refused(predictor, tmp_path):
    texts = ["refund invoice " * 10] * 20_000  # 3 MB, which nginx's own limit would refuse
    with serving(predictor, allow_hosts=[HOST]) as server, proxying(server, tmp_path) as port:
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}/classifier", headers={"Host": HOST}, trust_env=False)
        predictions = client.post("/predict", json={"texts": texts}, timeout=60).json()["predictions"]
        assert [prediction["label"] for prediction in predictions] == ["billing"] * len(texts)
        assert "100,000 characters" in client.post("/explain", json={"text": "a" * 100_001}).json()["detail"]
        for foreign in ({"Host": "other.example"}, {"Origin": "https://other.example"}):
            assert client.post("/predict", json={"texts": []}, headers=foreign).status_code == 403
    assert "temporary file" not in (tmp_path / "errors").read_text()


def test_the_playground_works_under_a_prefix_and_outlasts_a_502(page, predictor, tmp_path):
    with serving(predictor) as server:
        pass  # it only chose a port
    with proxying(server, tmp_path) as port:
        with serving(predictor, port=server.port, allow_hosts=[HOST]):
            page.goto(f"http://{HOST}:{port}/classifier/")  # the browser maps this name to loopback
            page.fill("#text", "refund invoice")
            expect(page.locator("#verdict")).to_have_text("billing")
            expect(page.locator("#command")).to_contain_text(f"http://{HOST}:{port}/classifier/predict")
        page.fill("#text", "crash error")
        expect(page.locator("#problem")).to_contain_text("The server is not available: the reply had status 502.")
        with serving(predictor, port=server.port, allow_hosts=[HOST]):
            expect(page.locator("#verdict")).to_have_text("bug")
