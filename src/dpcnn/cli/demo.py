"""A first run on bundled data. The support messages are model-written and model-labelled."""

import logging
from pathlib import Path

import dpcnn

_NEW_TEXTS = [
    "You took the money from my card twice this month",
    "The courier says delivered but there is nothing at my door",
    "I can't log in since I changed my phone number",
    "The app freezes whenever I open the settings",
    "Please end my subscription today",
]

log = logging.getLogger("dpcnn")


def demo() -> None:
    """Train on a bundled example, evaluate, and show a few predictions. It writes no file."""
    classifier = dpcnn.DPCNNClassifier()

    from dpcnn.cli.display import show_explanation, show_predictions
    from dpcnn.cli.results import show_metrics
    from dpcnn.data.labels import Labels
    from dpcnn.data.reader import Examples, Source
    from dpcnn.inference.answers import answer_columns
    from dpcnn.reporting.metrics import score_examples
    from dpcnn.training.corpus import InMemory

    log.info("These support messages are model-written and model-labelled: they show the tool, not its accuracy.")
    examples = Examples(Source(str(Path(__file__).with_name("support_messages.csv"))))
    texts = [text for chunk in examples for text in chunk]
    classes, codes = examples.labels.classes, examples.labels.codes
    test = InMemory(texts[::6], Labels(classes, codes[::6]))
    rows = [row for row in range(len(texts)) if row % 6]
    predictor = classifier.fit([texts[row] for row in rows], [classes[codes[row]] for row in rows]).predictor_
    show_metrics(score_examples(predictor, test).metrics)
    show_predictions([(_NEW_TEXTS, answer_columns(predictor, _NEW_TEXTS))])
    print()
    show_explanation(predictor.explain(_NEW_TEXTS[0]))
    log.info("Now try your own file: dpcnn train tickets.csv -o tickets.dpcnn")
