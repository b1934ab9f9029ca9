"""What people use instead: fastText and two TF-IDF SVMs, behind one small interface."""

import re
import tempfile
from pathlib import Path

import numpy as np
from corpora import cached, read
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, root_mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

TOKEN = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+|[^\w\s]")


def tokenize(text):
    return TOKEN.findall(text.lower())


def spaced(texts):
    return [" ".join(tokenize(text)) for text in texts]


class FastText:
    """Bigrams, dimension 50, 25 epochs at rate 0.5; or fastText's own search, given a budget in seconds.

    It has no regression, so it takes scores as classes, rounded.
    """

    def __init__(self, autotune=None, epochs=25, threads=2):
        self.autotune, self.epochs, self.threads = autotune, epochs, threads

    def fit(self, texts, labels):
        import fasttext

        self.several = isinstance(labels[0], list)
        labels = [y if self.several else [round(y) if isinstance(y, float) else y] for y in labels]
        self.classes = sorted({label for row in labels for label in row})
        tags = {label: f"__label__{number} " for number, label in enumerate(self.classes)}
        lines = ["".join(map(tags.get, y)) + x + "\n" for x, y in zip(spaced(texts), labels, strict=True)]
        np.random.default_rng(0).shuffle(lines)
        held = len(lines) // 10 if self.autotune else 0
        with tempfile.TemporaryDirectory() as folder:
            train, valid = Path(folder, "train"), Path(folder, "valid")
            train.write_text("".join(lines[held:]), encoding="utf-8")
            valid.write_text("".join(lines[:held]), encoding="utf-8")
            fixed = {
                "wordNgrams": 2,
                "dim": 50,
                "epoch": self.epochs,
                "lr": 0.5,
                "loss": "ova" if self.several else "softmax",
            }
            search = {"autotuneValidationFile": str(valid), "autotuneDuration": self.autotune}
            self.model = fasttext.train_supervised(
                str(train), thread=self.threads, verbose=0, **(search if held else fixed)
            )
        return self

    def predict(self, texts):
        return self.predict_spaced(spaced(texts))

    def predict_spaced(self, texts):
        if self.several:
            return [[self.classes[int(tag[9:])] for tag in row] for row in self.model.predict(texts, -1, 0.5)[0]]
        return [self.classes[int(label[0][9:])] for label in self.model.predict(texts)[0]]

    def decision_function(self, texts):
        return np.array(self.model.predict(spaced(texts))[1])


def word_features():
    return TfidfVectorizer(tokenizer=tokenize, token_pattern=None, ngram_range=(1, 2), sublinear_tf=True)


def character_features():
    return TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 5), sublinear_tf=True, min_df=2)


PEERS = {
    "fastText": FastText,
    "word SVM": lambda: make_pipeline(word_features(), LinearSVC(random_state=0)),
    "character SVM": lambda: make_pipeline(character_features(), LinearSVC(random_state=0)),
}


def peer_errors(folder, name):
    """Each peer's test error.

    For several labels it is one minus the micro-F1 of balanced one-against-rest SVMs. For scores it is the RMSE of
    ridge regression in place of each SVM, with a cross-validated penalty and its answers clipped to the training range.
    """

    def compute():
        (texts, labels), (test, truth) = read(folder, name, "train"), read(folder, name, "test")
        kinds = {"word SVM": word_features, "character SVM": character_features}
        if isinstance(labels[0], float):
            search = GridSearchCV(Ridge(), {"alpha": [0.1, 0.3, 1, 3, 10]}, scoring="neg_mean_squared_error")
            answers = {
                peer: make_pipeline(kind(), search).fit(texts, labels).predict(test) for peer, kind in kinds.items()
            }
            return {
                peer: root_mean_squared_error(truth, found.clip(min(labels), max(labels)))
                for peer, found in answers.items()
            }
        if not isinstance(labels[0], list):
            answers = {peer: make().fit(texts, labels).predict(test) for peer, make in PEERS.items()}
            return {peer: float(np.mean(np.array(found) != np.array(truth))) for peer, found in answers.items()}
        binary, errors = MultiLabelBinarizer().fit(labels), {}
        for peer, features in kinds.items():
            svm = make_pipeline(features(), OneVsRestClassifier(LinearSVC(class_weight="balanced", random_state=0)))
            found = svm.fit(texts, binary.transform(labels)).predict(test)
            errors[peer] = 1 - f1_score(binary.transform(truth), found, average="micro")
        return errors

    return cached(f"peers/{name}", compute)
