"""Where each request's work is done: small ones together on the event loop, and the rest in threads."""

import asyncio
import threading
from functools import partial
from typing import Any

import numpy as np
from fastapi import HTTPException, Request, Response

from dpcnn.inference.answers import answer_columns, answer_rows
from dpcnn.inference.predictor import Predictor
from dpcnn.server.limits import EXPLAIN_CHARACTERS, LARGE_BYTES, MOST_ANSWERS, Queue
from dpcnn.server.messages import ExplainRequest, PredictRequest, parse, respond
from dpcnn.text.tokenizer import batch_bounds

_SMALL_BYTES, _SMALL_ANSWERS = 4096, 256  # up to here, the way to a thread and back costs more than it saves
_STEP = 500_000  # characters classified between two looks at whether the client is still there
Rows = list[dict[str, Any]]
Options = tuple[int | None, float | None]  # top and min_probability


class Service:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._batches = Queue(threads=4)
        self._large_batches = Queue(threads=1)  # one at a time, as each takes many times its size in memory
        self._explanations = Queue(threads=1)
        self._waiting: dict[tuple[asyncio.AbstractEventLoop, Options], list[tuple[list[str], asyncio.Future]]] = {}
        self._warm_up()

    async def predict(self, body: bytearray, request: Request) -> Response:
        if len(body) <= _SMALL_BYTES:
            asked = parse(body, PredictRequest)
            if self._count_answers(asked) <= _SMALL_ANSWERS:
                return respond({"predictions": await self._predict_with_others(asked)})
        queue = self._large_batches if len(body) > LARGE_BYTES else self._batches
        return await queue.run(partial(self._predict_batch, body), request)

    async def explain(self, body: bytearray, request: Request) -> Response:
        return await self._explanations.run(lambda _: self._explain(body), request)

    def _count_answers(self, asked: PredictRequest) -> int:
        return len(asked.texts) * min(asked.top or 1, self._predictor.task.outputs)

    def _predict_batch(self, body: bytearray, abandoned: threading.Event) -> Response:
        asked = parse(body, PredictRequest)
        if self._count_answers(asked) > MOST_ANSWERS:
            raise HTTPException(413, f"The texts, times top, are over the limit of {MOST_ANSWERS:,}. Send fewer.")
        rows: Rows = []
        lengths = np.fromiter(map(len, asked.texts), np.int64)
        for first, last in batch_bounds(lengths, _STEP):
            if abandoned.is_set():
                break
            rows += self._rows(asked.texts[first:last], (asked.top, asked.min_probability))
        return respond({"predictions": rows})

    def _explain(self, body: bytearray) -> Response:
        asked = parse(body, ExplainRequest)
        if len(asked.text) > EXPLAIN_CHARACTERS:
            raise HTTPException(413, f"Only texts of up to {EXPLAIN_CHARACTERS:,} characters are explained.")
        explanation = self._predictor.explain(asked.text, asked.label)
        return respond(explanation.to_dict() | {"pieces": explanation.pieces()})

    def _predict_with_others(self, asked: PredictRequest) -> asyncio.Future[Rows]:
        """Requests that came in the same turn of the loop share one call. None waits for others to come."""
        loop = asyncio.get_running_loop()
        options = (asked.top, asked.min_probability)
        if (loop, options) not in self._waiting:
            loop.call_soon(self._answer_waiting, loop, options)
        rows = loop.create_future()
        self._waiting.setdefault((loop, options), []).append((asked.texts, rows))
        return rows

    def _answer_waiting(self, loop: asyncio.AbstractEventLoop, options: Options) -> None:
        waiting = [(texts, future) for texts, future in self._waiting.pop((loop, options)) if not future.cancelled()]
        try:
            rows = iter(self._rows([text for texts, _ in waiting for text in texts], options))
        except Exception as error:  # raised again in each request, which would otherwise wait for ever
            for _, future in waiting:
                future.set_exception(error)
        else:
            for texts, future in waiting:
                future.set_result([next(rows) for _ in texts])

    def _rows(self, texts: list[str], options: Options) -> Rows:
        return answer_rows(answer_columns(self._predictor, texts, *options))

    def _warm_up(self) -> None:
        """Load the compiled loops and the pyramid, so that no request waits for them."""
        texts, model = ["Warm up, 预热", ""], self._predictor.model
        model.pyramid.scores(model.tokenizer(texts).take(np.arange(len(texts))))
        self._rows(texts, (None, None))
        self._predictor.explain(texts[0])
