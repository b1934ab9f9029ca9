"""Where each request's work is done: small ones together on the event loop, and the rest in threads."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from fastapi import HTTPException, Response

from dpcnn.inference.answers import answer_columns, answer_rows
from dpcnn.inference.predictor import Predictor
from dpcnn.server.messages import MOST_ANSWERS, ExplainRequest, PredictRequest, parse, respond

_SMALL_BYTES, _SMALL_ANSWERS = 4096, 256  # up to here, the way to a thread and back costs more than it saves
_WORKERS = 4
Rows = list[dict[str, Any]]
Options = tuple[int | None, float | None]  # top and min_probability


class Service:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._pool = predictor, ThreadPoolExecutor(_WORKERS)
        self._waiting: dict[tuple[asyncio.AbstractEventLoop, Options], list[tuple[list[str], asyncio.Future]]] = {}
        self._warm_up()

    async def predict(self, body: bytearray) -> Response:
        asked, loop = parse(body, PredictRequest), asyncio.get_running_loop()
        texts, options = asked.texts, (asked.top, asked.min_probability)
        answers = len(texts) * min(asked.top or 1, len(self._predictor.classes_))
        if answers > MOST_ANSWERS:
            raise HTTPException(413, f"The texts, times top, are over the limit of {MOST_ANSWERS:,}. Send fewer.")
        if len(body) > _SMALL_BYTES or answers > _SMALL_ANSWERS:
            return await loop.run_in_executor(self._pool, lambda: respond({"predictions": self._rows(texts, options)}))
        # Requests that came in the same turn of the loop share one call. None waits for others to come.
        if (loop, options) not in self._waiting:
            loop.call_soon(self._answer_waiting, loop, options)
        self._waiting.setdefault((loop, options), []).append((texts, rows := loop.create_future()))
        return respond({"predictions": await rows})

    async def explain(self, body: bytearray) -> Response:
        return await asyncio.get_running_loop().run_in_executor(self._pool, self._explain, parse(body, ExplainRequest))

    def _explain(self, asked: ExplainRequest) -> Response:
        explanation = self._predictor.explain(asked.text, asked.label)
        return respond(explanation.to_dict() | {"pieces": explanation.pieces()})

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
        model.logits(model.tokenizer(texts).take(np.arange(len(texts))), early_exit=False)
        self._rows(texts, (None, None))
        self._predictor.explain(texts[0])
