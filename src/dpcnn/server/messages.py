"""The bodies of requests and responses: their shapes, which OpenAPI publishes, and how they are read and written."""

import json
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import orjson
from fastapi import HTTPException, Response
from pydantic import BaseModel, Field, ValidationError

from dpcnn.inference.explanation import Span
from dpcnn.tasks import MultiLabel, Regression, SingleLabel

Label = str | int | float | bool
Shape = TypeVar("Shape", bound=BaseModel)


class Texts(BaseModel, strict=True, extra="forbid"):
    texts: list[str] = Field(fail_fast=True)


class PredictRequest(Texts):
    top: int | None = Field(None, ge=1, description="Also list this many of the likeliest labels.")
    min_probability: float | None = Field(
        None, ge=0, le=1, description="No label is given below this. It replaces the model's threshold."
    )


class Text(BaseModel, strict=True, extra="forbid"):
    text: str


class ExplainRequest(Text):
    label: Label | None = Field(None, description="Explain this label, and not the likeliest.")


class Choice(BaseModel):
    label: Label
    probability: float


class Prediction(BaseModel):
    label: Label | None = Field(description="Null if the probability is below the threshold.")
    probability: float
    top: list[Choice] = []


class MultilabelPrediction(BaseModel):
    labels: list[Label]
    probabilities: list[float]
    top: list[Choice] = []


class ScorePrediction(BaseModel):
    score: float


class Predictions(BaseModel, Generic[Shape]):
    predictions: list[Shape]


class _Parts(BaseModel):
    text: str
    spans: list[Span] = Field(description="Every part of the text, in order.")
    phrases: list[Span] = Field(description="Neighbouring spans that pushed the same way, the strongest first.")
    pieces: list[tuple[str, float]] = Field(description="The whole text, each piece with a strength from -1 to 1.")


class LabelExplanation(_Parts):
    label: Label
    probability: float


class ScoreExplanation(_Parts):
    score: float


class Shapes(NamedTuple):
    predict: type[BaseModel]
    predictions: type[BaseModel]
    explain: type[BaseModel]
    explanation: type[BaseModel]


SHAPES = {
    SingleLabel.name: Shapes(PredictRequest, Predictions[Prediction], ExplainRequest, LabelExplanation),
    MultiLabel.name: Shapes(PredictRequest, Predictions[MultilabelPrediction], ExplainRequest, LabelExplanation),
    Regression.name: Shapes(Texts, Predictions[ScorePrediction], Text, ScoreExplanation),
}


class Problem(BaseModel):
    detail: str


def parse(body: bytearray, shape: type[Shape]) -> Shape:
    try:
        value = _decode(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not valid JSON in UTF-8: {error}.") from None
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        field, *within = first["loc"] or ["The body"]
        place = f"{field!s:.60}" + "".join(f"[{index}]" for index in within if isinstance(index, int))
        cause = first["msg"] if isinstance(value, dict) else "Input should be a JSON object"
        raise HTTPException(422, f"{place}: {cause}. The fields are: {', '.join(shape.model_fields)}.") from None


def respond(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    try:
        content = orjson.dumps(value)
    except TypeError:  # half of a surrogate pair, or a label past 64 bits
        content = json.dumps(value).encode()
    return Response(content, status, headers, media_type="application/json")


def _decode(body: bytearray) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:  # it refuses half of a surrogate pair, as left by a client that cut a string
        return json.loads(body)
