"""Why a text got its label: delete each part in turn, and see how far the label's log-odds fall."""

import html
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from dpcnn.data.labels import encode_labels
from dpcnn.errors import DPCNNError
from dpcnn.inference.model import Model
from dpcnn.text.encoder import crop
from dpcnn.text.tokenizer import Tokens, batch_bounds

if TYPE_CHECKING:
    from rich.text import Text

_EFFORT = 300_000  # tokens read for one explanation. Past about 550, a text is deleted in runs of several tokens
_FEWEST_PARTS = 8
_NOTABLE = 0.15  # of the strongest weight: a weaker token belongs to no phrase


@dataclass(frozen=True)
class Span:
    """`text` is the original string's `[start:end]`. A positive weight, in log-odds, pushed towards the label."""

    start: int
    end: int
    text: str
    weight: float


@dataclass(frozen=True)
class Explanation:
    text: str
    label: Any
    probability: float
    spans: list[Span]  # in the text's order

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
        return asdict(self) | {"phrases": [asdict(phrase) for phrase in self.phrases]}

    @property
    def _strongest(self) -> float:
        return max([0.1, *(abs(span.weight) for span in self.spans)])

    def _repr_html_(self) -> str:
        marks = "".join(
            f'<span style="color:#000;background:{_colour(strength)}">{html.escape(piece)}</span>'
            for piece, strength in self.pieces()
        )
        heading = f"<b>{html.escape(str(self.label))}</b> {self.probability:.1%}"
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


def explain(model: Model, text: str, label: Any, early_exit: bool) -> Explanation:
    tokens, places = model.tokenizer.locate(text)
    logits = model.logits(tokens, early_exit)
    target = int(logits.argmax()) if label is None else _place(label, model.classes)
    tokens = tokens if model.linear else crop(tokens, model.config.fixed_length)  # the rest was never read
    starts = _parts(places[: len(tokens.words)])
    weights = _weights(model, tokens, starts, target, early_exit and model.exits(tokens)) if len(starts) else []
    bounds = zip(
        places[starts, 0].tolist(), places[np.append(starts, len(tokens.words))[1:] - 1, 1].tolist(), strict=True
    )
    spans = [Span(start, end, text[start:end], weight) for (start, end), weight in zip(bounds, weights, strict=True)]
    return Explanation(text, model.classes[target], float(model.probabilities(tokens, logits)[0, target]), spans)


def _place(label: Any, classes: list[Any]) -> int:
    try:
        return int(encode_labels([label]).matched(classes).codes[0])
    except DPCNNError:
        raise DPCNNError(f"The model has no label {label!r:.60}. Its labels include {classes[:10]}.") from None


def _parts(places: np.ndarray) -> np.ndarray:
    """The first token of each part. Tokens from one character, like the dots of an ellipsis, stay together."""
    starts = np.flatnonzero(places[:, 0] >= np.append(0, places[:, 1])[:-1])
    return starts[:: max(-(-len(starts) // max(_EFFORT // max(len(places), 1), _FEWEST_PARTS)), 1)]


def _weights(model: Model, tokens: Tokens, starts: np.ndarray, target: int, exited: bool) -> list[float]:
    part_of = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(tokens.words)))
    # A repeated word covers for its own deletion, so its copies are also deleted together, and share what that adds.
    single = len(starts) == len(tokens.words)
    _, kind, copies = np.unique(tokens.keys[starts] if single else starts, return_inverse=True, return_counts=True)
    (repeated,) = (copies > 1).nonzero()
    deleted = np.concatenate([np.eye(len(starts) + 1, len(starts), -1, bool), kind == repeated[:, None]])
    odds = []
    for first, last in batch_bounds(np.full(len(deleted), len(part_of)), _EFFORT):
        kept = ~deleted[first:last, part_of]
        words = np.broadcast_to(tokens.words, kept.shape)[kept]
        variants = Tokens(np.append(0, kept.sum(1).cumsum()), words, *tokens[2:])
        # Every variant takes the route that the text itself took.
        logits = (
            model.mix.exited(model.linear.scores(variants))
            if exited and model.linear
            else model.logits(variants, False)
        )
        logits = model.mix.shaped(model.tempered(variants, logits))
        rivals = 0 if model.mix.threshold else np.logaddexp.reduce(np.delete(logits, target, 1), axis=1)
        odds.append(logits[:, target] - rivals)
    falls = odds[0][0] - np.concatenate(odds)[1:]
    alone, shared = falls[: len(starts)], np.zeros(len(copies))
    shared[repeated] = (falls[len(starts) :] - np.bincount(kind, alone)[repeated]) / copies[repeated]
    return (alone + shared[kind]).tolist()
