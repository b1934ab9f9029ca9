"""The server's rate against an empty FastAPI endpoint and against the library, and a minute of mixed load.

    python benchmarks/serving.py MODEL CORPUS_FILE [--seconds 60]

CORPUS_FILE is any data that `dpcnn predict` reads. Server and library get one thread each. It needs Linux, for /proc.
"""

import argparse
import asyncio
import itertools
import json
import re
import socket
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from corpora import print_table

import dpcnn
from dpcnn.data.reader import Source, read_chunks
from dpcnn.inference.answers import answer_columns, answer_rows

CLIENTS, BATCH, ROUNDS = 64, 1000, 3
BAD_BODIES = [b'{"texts": ["cut', b"\xff\xfe\x00", b"", b"[]", b'{"texts": "one"}', b'{"texts": [1]}', b"[" * 50_000]
EMPTY_SERVER = """
import gc, sys, fastapi, uvicorn
app = fastapi.FastAPI()
@app.post("/predict")
async def empty():
    return {}
gc.freeze()
uvicorn.run(app, port=int(sys.argv[-1]), log_level="warning", access_log=False)
"""


@contextmanager
def server(*arguments):
    """Run Python with these arguments and a free port, and yield the port and the process id."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, *arguments, str(port)]) as process:
        try:
            while not listening(port):
                if process.poll() is not None:
                    sys.exit("The server did not start.")
                time.sleep(0.1)
            asyncio.run(load(port, [request({"texts": []})], 1, 0))  # answered only once the server is warm
            yield port, process.pid
        finally:
            process.terminate()


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def request(body, check=lambda status, content: status == 200, path="/predict", kind="good"):
    body = body if isinstance(body, bytes) else json.dumps(body, ensure_ascii=False).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return head.encode() + b"\r\n\r\n" + body, check, kind


async def load(port, requests, clients, seconds):
    """Counts by kind and success, and the seconds taken. Bare sockets, as an HTTP library is slower than the server."""
    counts, queue, began = Counter(), itertools.cycle(requests), time.perf_counter()

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for message, check, kind in queue:
            writer.write(message)
            head = await reader.readuntil(b"\r\n\r\n")  # a dropped connection ends the benchmark with an error
            content = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            counts[kind, check(int(head[9:12]), content)] += 1
            if time.perf_counter() > began + seconds:
                break
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return counts, time.perf_counter() - began


def rate(port, requests, clients, seconds):
    counts, took = asyncio.run(load(port, requests, clients, seconds))
    assert not counts["good", False], "a request failed"
    return counts["good", True] / took


def library_rate(predictor, batches, seconds):
    began = time.perf_counter()
    for done, batch in enumerate(itertools.cycle(batches), 1):
        predictor.predict_proba(batch)
        if (took := time.perf_counter() - began) > seconds:
            return done / took


def compare(name, ours, reference, texts_each=1):
    """Medians of rounds that alternate, so that both meet the same drift of the machine."""
    served, other = map(statistics.median, zip(*((ours(), reference()) for _ in range(ROUNDS)), strict=True))
    return [name, f"{served * texts_each:,.0f}", f"{other * texts_each:,.0f}", f"{served / other:.0%}"]


def mixed_requests(predictor, texts):
    """Mostly single texts, with batches, explanations and bad bodies. Each prediction must equal the library's."""

    def predict(batch):
        expected = {"predictions": answer_rows(answer_columns(predictor, batch))}
        return request({"texts": batch}, lambda status, content: status == 200 and json.loads(content) == expected)

    requests, bad = [], itertools.cycle(BAD_BODIES)
    for row, text in enumerate(texts):
        requests.append(predict(texts[row : row + BATCH] if row % 500 == 0 else [text]))
        if row % 10 == 0:
            requests.append(request(next(bad), lambda status, _: 400 <= status < 500, kind="bad"))
        if row % 50 == 0:
            requests.append(request({"text": text}, path="/explain"))
    return requests


def megabytes(pid):
    kilobytes = int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    return f"{kilobytes * 1024 / 1e6:.1f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus_file")
    parser.add_argument("--seconds", type=float, default=60, help="of mixed load; a round of a rate takes a 20th")
    options = parser.parse_args()
    rows = (text for chunk in read_chunks(Source(options.corpus_file)) for text in chunk.texts)
    texts = list(itertools.islice(itertools.cycle(rows), 5 * BATCH))
    batches, brief = [texts[at : at + BATCH] for at in range(0, len(texts), BATCH)], options.seconds / 20
    predictor = dpcnn.load(options.model, threads=1)
    mixed = mixed_requests(predictor, texts)
    singles, bulk = [request({"texts": [text]}) for text in texts], [request({"texts": batch}) for batch in batches]
    with (
        server("-m", "dpcnn", "serve", options.model, "--threads", "1", "--port") as (port, pid),
        server("-c", EMPTY_SERVER) as (empty, _),
    ):
        table = [
            compare(
                f"single texts, {clients} client(s), against an empty endpoint",
                lambda clients=clients: rate(port, singles, clients, brief),
                lambda clients=clients: rate(empty, singles, clients, brief),
            )
            for clients in (CLIENTS, 1)
        ]
        name = f"batches of {BATCH:,}, 1 client, against `predict_proba`"
        table.append(
            compare(name, lambda: rate(port, bulk, 1, brief), lambda: library_rate(predictor, batches, brief), BATCH)
        )
        print_table(["requests", "server, texts/s", "reference, texts/s", "ratio"], table)

        asyncio.run(load(port, mixed, CLIENTS, options.seconds / 6))  # buffers and threads reach their working size
        before = megabytes(pid)
        counts, took = asyncio.run(load(port, mixed, CLIENTS, options.seconds))
        totals = [f"{counts[kind, fine]:,}" for kind in ("good", "bad") for fine in (True, False)]
        header = ["good, answered", "good, failed", "bad, given 4xx", "bad, not given 4xx", "memory before", "after"]
        print_table(["load", *header], [[f"{CLIENTS} clients, {took:.0f} s", *totals, before, megabytes(pid)]])


if __name__ == "__main__":
    main()
