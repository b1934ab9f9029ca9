"""The server's rate against an empty FastAPI endpoint and against the library, a minute of mixed load, and overload.

    python benchmarks/serving.py MODEL CORPUS_FILE [--seconds 60] [--only rates|overload]

CORPUS_FILE is any data that `dpcnn predict` reads. Server and library get one thread each. It needs Linux, for /proc.
"""

import argparse
import asyncio
import itertools
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

from corpora import print_table

import dpcnn
from dpcnn.data.reader import Source, read_chunks
from dpcnn.inference.answers import answer_columns, answer_rows
from dpcnn.server.limits import EXPLAIN_CHARACTERS, PREDICT_BYTES

CLIENTS, HEAVY_CLIENTS, BATCH, ROUNDS = 64, 8, 1000, 3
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
        with closing(writer):
            for message, check, kind in queue:
                writer.write(message)
                await writer.drain()
                head = await reader.readuntil(b"\r\n\r\n")  # a dropped connection ends the benchmark with an error
                content = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
                counts[kind, check(int(head[9:12]), content)] += 1
                if time.perf_counter() > began + seconds:
                    break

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


def megabytes(pid, field="VmRSS"):
    kilobytes = int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    return f"{kilobytes * 1024 / 1e6:.1f} MB"


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def heavy_requests(texts):
    """By name, the requests that cost the server most."""

    def filling(size):
        each = len(json.dumps(texts, ensure_ascii=False).encode()) / len(texts)
        return list(itertools.islice(itertools.cycle(texts), int(0.98 * size / each)))

    ten_megabytes = filling(PREDICT_BYTES)
    one_text = " ".join(ten_megabytes)
    documents = [" ".join(ten_megabytes[at : at + 10]) for at in range(0, len(ten_megabytes), 10)]
    return {
        "/explain, 10 MB": request({"text": one_text}, path="/explain"),
        "/explain, the longest text allowed": request({"text": one_text[:EXPLAIN_CHARACTERS]}, path="/explain"),
        "/predict, 10 MB of texts": request({"texts": documents}),
        "/predict, one text of 10 MB": request({"texts": [one_text]}),
    }


async def overload(port, pid, heavy, batch, seconds):
    """Time `batch` while some clients repeat `heavy` and others stall. Then all leave, and the work should end."""
    stalled = [(await asyncio.open_connection("127.0.0.1", port))[1] for _ in range(HEAVY_CLIENTS)]
    for writer in stalled:
        writer.write(batch[0][:-1])
    pressing = asyncio.create_task(load(port, [heavy], HEAVY_CLIENTS, 2 * seconds))
    waits, ending = [], time.perf_counter() + seconds
    while time.perf_counter() < ending:
        await asyncio.sleep(0.1)
        counts, took = await load(port, [batch], 1, 0)
        assert counts["good", True] == 1, "the batch was refused"
        waits.append(took)
    pressing.cancel()
    for writer in stalled:
        writer.close()
    spent = cpu_seconds(pid)
    await asyncio.sleep(3)
    times = [statistics.median(waits), max(waits), cpu_seconds(pid) - spent]
    return [*(f"{time:.2f} s" for time in times), megabytes(pid, "VmHWM")]


def measure_overload(serve, texts, seconds):
    table, batch = [], request({"texts": texts[:BATCH]})
    for name, heavy in heavy_requests(texts).items():
        with server(*serve) as (port, pid):  # a new one, so that the peak of memory is this load's
            table.append([name, *asyncio.run(overload(port, pid, heavy, batch, seconds))])
    header = [f"{BATCH:,} texts, median", "slowest", "CPU time once the clients left", "peak memory"]
    print_table([f"{HEAVY_CLIENTS} clients repeat", *header], table)


def measure_rates(serve, predictor, texts, seconds):
    batches, brief = [texts[at : at + BATCH] for at in range(0, len(texts), BATCH)], seconds / 20
    mixed = mixed_requests(predictor, texts)
    singles, bulk = [request({"texts": [text]}) for text in texts], [request({"texts": batch}) for batch in batches]
    with (
        server(*serve) as (port, pid),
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

        asyncio.run(load(port, mixed, CLIENTS, seconds / 6))  # buffers and threads reach their working size
        before = megabytes(pid)
        counts, took = asyncio.run(load(port, mixed, CLIENTS, seconds))
        totals = [f"{counts[kind, fine]:,}" for kind in ("good", "bad") for fine in (True, False)]
        header = ["good, answered", "good, failed", "bad, given 4xx", "bad, not given 4xx", "memory before", "after"]
        print_table(["load", *header], [[f"{CLIENTS} clients, {took:.0f} s", *totals, before, megabytes(pid)]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus_file")
    parser.add_argument(
        "--seconds", type=float, default=60, help="of mixed load; a rate takes a 20th, an overload a 6th"
    )
    parser.add_argument("--only", choices=["rates", "overload"])
    options = parser.parse_args()
    rows = (text for chunk in read_chunks(Source(options.corpus_file)) for text in chunk.texts)
    texts = list(itertools.islice(itertools.cycle(rows), 5 * BATCH))
    serve = ["-m", "dpcnn", "serve", options.model, "--threads", "1", "--port"]
    if options.only != "overload":
        measure_rates(serve, dpcnn.load(options.model, threads=1), texts, options.seconds)
    if options.only != "rates":
        measure_overload(serve, texts, options.seconds / 6)


if __name__ == "__main__":
    main()
