"""Bounds on the server's memory, work and waits. docs/deployment.md states them to users."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor

from fastapi import HTTPException, Request, Response
from starlette.requests import ClientDisconnect

PREDICT_BYTES = 10_000_000
EXPLAIN_CHARACTERS = 100_000
EXPLAIN_BYTES = 1_300_000  # JSON spells a character in at most 12 bytes
MOST_ANSWERS = 100_000  # texts times `top`
LARGE_BYTES = 2_000_000  # a longer body is "large", and may not crowd out the others
HELD_BYTES = 120_000_000  # of all bodies that are arriving, waiting or being answered
HELD_LARGE_BYTES = 80_000_000  # past this, only bodies that are not large are taken
MOST_QUEUED = 256  # requests in one queue
UPLOAD_SECONDS = 30
QUEUE_SECONDS = 30
STOP_SECONDS = 5  # that open requests get to finish in, once the server is told to stop

Work = Callable[[threading.Event], Response]  # the event is set once nobody waits for the response


class Bodies:
    """Reads requests' bodies, and counts the memory that they hold."""

    def __init__(self) -> None:
        self._held = 0

    async def read(self, request: Request, most_bytes: int, body: bytearray) -> None:
        """Fill `body`. The caller must `release` it, even after an error."""
        pieces = request.stream()
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                try:
                    _check_length(int(request.headers.get("content-length", 0)), most_bytes)
                    await self._fill(body, pieces, most_bytes)
                except HTTPException:
                    self.release(body)
                    await _await_sender(request, pieces)
                    raise
        except TimeoutError:
            cause = f"The body did not arrive within {UPLOAD_SECONDS} seconds."
            raise HTTPException(408, cause, {"Connection": "close"}) from None

    async def _fill(self, body: bytearray, pieces: AsyncIterator[bytes], most_bytes: int) -> None:
        async for piece in pieces:
            body += piece
            self._held += len(piece)
            _check_length(len(body), most_bytes)
            if self._held > (HELD_LARGE_BYTES if len(body) > LARGE_BYTES else HELD_BYTES):
                raise _busy("it holds as many bytes of requests as it may")

    def release(self, body: bytearray) -> None:
        self._held -= len(body)
        body.clear()  # a cancelled job refers to it until the queue has moved on


class Queue:
    """Threads for one kind of work, so that it cannot keep another kind waiting."""

    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads)
        self._queued = 0

    async def run(self, work: Work, request: Request) -> Response:
        """Do `work` in a thread, unless the client leaves first. The request's body must have been read."""
        if self._queued >= MOST_QUEUED:
            raise _busy(f"{MOST_QUEUED} requests of this kind are waiting")
        self._queued += 1
        abandoned = threading.Event()
        job = self._pool.submit(work, abandoned)
        answered = asyncio.wrap_future(job)
        left = asyncio.ensure_future(_client_leaving(request))
        either: list[asyncio.Future] = [answered, left]
        try:
            done, _ = await asyncio.wait(either, timeout=QUEUE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if not done:
                if job.cancel():  # which fails once the job has begun
                    raise _busy(f"this request's turn did not come within {QUEUE_SECONDS} seconds")
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not answered.done():
                raise ClientDisconnect
            return answered.result()
        finally:
            self._queued -= 1
            abandoned.set()
            answered.cancel()
            left.cancel()


async def _await_sender(request: Request, pieces: AsyncIterator[bytes]) -> None:
    """Closing a connection with its body unread resets it, and the client would never see the refusal."""
    if request.headers.get("connection", "").lower() == "close" and "expect" not in request.headers:
        async for _ in pieces:
            pass


async def _client_leaving(request: Request) -> None:
    message = await request.receive()
    if message["type"] != "http.disconnect":  # some middleware repeats the body, and then there is no telling
        await asyncio.Event().wait()


def _check_length(length: int, most_bytes: int) -> None:
    if length > most_bytes:
        raise HTTPException(413, f"The body is over the limit of {most_bytes:,} bytes. Send it in parts.")


def _busy(cause: str) -> HTTPException:
    return HTTPException(503, f"The server is busy: {cause}. Try again shortly.", {"Retry-After": "1"})
