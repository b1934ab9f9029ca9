"""Why a text got its answer: its parts with their weights, and how they are shown. occlusion.py finds the weights."""

import html
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

from dpcnn.data.labels import encode_labels
from dpcnn.errors import DPCNNError
from dpcnn.inference.model import Model
from dpcnn.inference.occlusion import weigh_parts
from dpcnn.tasks import Regression, Task

if TYPE_CHECKING:
    from rich.text import Text

_NOTABLE = 0.15  # of the strongest weight: a weaker token belongs to no phrase
_FAINT = 0.1  # in log-odds or standard deviations: if no weight is larger, none is shown at full strength


@dataclass(frozen=True)
class Span:
    """`text` is the original string's `[start:end]`. A positive weight pushed towards the label, or the score up."""

    start: int
    end: int
    text: str
    weight: float


@dataclass(frozen=True)
class Explanation:
    """Weights are in log-odds. From a regression model they are in the score's units, and there is no label."""

    text: str
    label: Any
    probability: float | None
    spans: list[Span]  # in the text's order
    score: float | None = None
    unit: float = 1.0  # what counts as a large weight

    @property
    def answer(self) -> tuple[str, str]:
        """For a heading: what is explained, and its value."""
        if self.score is not None:
            return "Score", f"{self.score:.4g}"
        return str(self.label), f"{self.probability:.1%}"

    @property
    def phrases(self) -> list[Span]:
        """Runs of neighbouring spans that pushed clearly the same way, the strongest first."""
        floor, phrases = _NOTABLE * self._strongest, []
        for side, group in groupby(self.spans, lambda span: (span.weight > floor) - (span.weight < -floor)):
            run = list(group)
            if side:
                start, end = run[0].start, run[-1].end
                phrases.append(Span(start, end, self.text[start:end], sum(span.weight for span in run)))
        return sorted(phrases, key=lambda phrase: -abs(phrase.weight))

    def pieces(self) -> list[tuple[str, float]]:
        """The whole text in order, each piece with its strength from -1 to 1."""
        pieces, at, strongest = [], 0, self._strongest
        for span in self.spans:
            pieces += [(self.text[at : span.start], 0.0), (span.text, span.weight / strongest)]
            at = span.end
        return [piece for piece in [*pieces, (self.text[at:], 0.0)] if piece[0]]

    def to_dict(self) -> dict[str, Any]:
        answer = {"label": self.label, "probability": self.probability} if self.score is None else {"score": self.score}
        parts = {"spans": list(map(asdict, self.spans)), "phrases": list(map(asdict, self.phrases))}
        return {"text": self.text} | answer | parts

    @property
    def _strongest(self) -> float:
        return max([_FAINT * self.unit, *(abs(span.weight) for span in self.spans)])

    def _repr_html_(self) -> str:
        marks = "".join(
            f'<span style="color:#000;background:{_colour(strength)}">{html.escape(piece)}</span>'
            for piece, strength in self.pieces()
        )
        heading = "<b>{}</b> {}".format(*map(html.escape, self.answer))
        body = f'<p dir="auto" style="white-space:pre-wrap">{marks}</p>'
        return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{body}</div>'  # or a $ would start a formula

    def __rich__(self) -> "Text":
        from rich.text import Text

        from dpcnn.terminal import printable

        styled = ((piece, f"black on {_colour(s)}" if abs(s) > 0.05 else "") for piece, s in self.pieces())
        return Text.assemble(*((printable(piece, keep="\n"), style) for piece, style in styled))


def _colour(strength: float) -> str:
    """From orange (against) through white to blue (towards), which colour-blind readers tell apart."""
    full = (86, 166, 240) if strength > 0 else (245, 150, 60)
    return "#" + "".join(f"{round(255 + (channel - 255) * abs(strength)):02x}" for channel in full)


def explain(model: Model, text: str, label: Any = None) -> Explanation:
    task, (tokens, places) = model.task, model.tokenizer.locate(text)
    (predictions,) = model.predictions(tokens)
    output = int(predictions.argmax()) if label is None else _place(label, task)
    spans = [
        Span(start, end, text[start:end], weight) for start, end, weight in weigh_parts(model, tokens, places, output)
    ]
    if isinstance(task, Regression):
        return Explanation(text, None, None, spans, float(predictions[0]), task.deviation)
    return Explanation(text, task.classes[output], float(predictions[output]), spans)


def _place(label: Any, task: Task) -> int:
    if not task.classes:
        raise DPCNNError("A regression model has no labels. Leave the label out, to explain its score.")
    try:
        return int(encode_labels([label]).matched(task.classes).codes[0])
    except DPCNNError:
        raise DPCNNError(f"The model has no label {label!r:.60}. Its labels include {task.classes[:10]}.") from None
