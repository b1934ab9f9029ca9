"""Distillation, with tiny random transformers made here."""

import json
import socket
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from conftest import (
    FILLER,
    TINY,
    TOPICS,
    flags,
    make_examples,
    make_multilabel_examples,
    make_order_examples,
    write_jsonl,
)
from safetensors.torch import load_file, save_file
from sklearn.preprocessing import normalize
from test_privacy import SECRET, secrets, stored_keys

import dpcnn
from dpcnn.config import Config
from dpcnn.data.labels import encode_labels
from dpcnn.sizing import sized
from dpcnn.tasks import SingleLabel
from dpcnn.text.alphabet import build_alphabet
from dpcnn.text.store import TokenStore
from dpcnn.text.tokenizer import Tokenizer
from dpcnn.training import checkpoint, hints, pipeline
from dpcnn.training.corpus import InMemory, read_corpus
from dpcnn.training.runtime import Runtime
from dpcnn.training.teaching import distillation, frozen, teacher
from dpcnn.training.teaching.perturbation import Perturber, nearest_words

PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
PIECES += sorted(
    {p for word in " ".join([*TOPICS.values(), FILLER]).split() for p in ([word] if word.isascii() else word)}
)


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(teacher, "_STEPS", 40)
    for name in ("_FOR_FROZEN", "_FOR_FINE_TUNED"):
        monkeypatch.setattr(distillation, name, replace(getattr(distillation, name), most_each=2))
    monkeypatch.setattr(distillation, "_CHUNK", 2_000)


@pytest.fixture(params=["frozen", "fine-tuned"])
def either_teacher(request, monkeypatch):
    if request.param == "fine-tuned":
        monkeypatch.setattr(distillation, "_FEWEST_TO_FINE_TUNE", 0)


def save_bert(folder, labels=None):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    named = {"id2label": dict(enumerate(labels))} if labels else {}
    config = transformers.BertConfig(vocab_size=len(PIECES), **sizes, **named)
    model = (transformers.BertForSequenceClassification if labels else transformers.BertModel)(config)
    if labels:
        model.classifier.bias.data[0] = 10  # it always answers its first label
    model.save_pretrained(folder)
    transformers.BertTokenizer(vocab={piece: n for n, piece in enumerate(PIECES)}).save_pretrained(folder)
    return folder


@pytest.mark.usefixtures("either_teacher")
def test_the_student_is_an_ordinary_model_and_validation_rows_stay_unseen(monkeypatch, command, data_path, tmp_path):
    sources, start = [], Perturber.__init__
    monkeypatch.setattr(Perturber, "__init__", lambda self, *given: sources.extend(given[0]) or start(self, *given))
    texts, labels = make_examples(30, seed=1)
    valid = write_jsonl(tmp_path / "valid.jsonl", [f"secret {text}" for text in texts], labels)
    arguments = ["--teacher", save_bert(tmp_path / "bert"), "--valid", valid, "--unlabeled", data_path, *flags()]
    result = command("train", data_path, "-o", tmp_path / "model.dpcnn", *arguments)
    assert "The teacher scores" in result.err and "labelled 2,250 more texts" in result.err
    assert len(sources) == 900 and not any("secret" in text for text in sources)
    assert "`dpcnn suggest`" in result.err.splitlines()[-1]
    assert dpcnn.load(tmp_path / "model.dpcnn").model.record["training_rows"] == 450
    texts, labels = make_examples(90, seed=2)
    assert np.mean(dpcnn.load(tmp_path / "model.dpcnn").predict(texts) == np.array(labels)) > 0.9


@pytest.mark.parametrize("reading", ["answer", "layer_means"])
def test_a_teacher_reads_alike_in_bfloat16(reading, monkeypatch, tmp_path):
    read = getattr(teacher.Teacher(str(save_bert(tmp_path)), SingleLabel(list(TOPICS))), reading)
    texts, runtime = make_examples(200)[0], Runtime.of("cpu", 1)
    exact = read(texts, Config(precision="float32"), runtime)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})  # other processors emulate it
    rounded = read(texts, Config(), runtime)
    assert 0 < np.abs(rounded - exact).max() < 0.05


def test_a_teacher_that_is_too_sure_is_softened_to_its_accuracy():
    config, texts = Config(), [f"text {row}" for row in range(2_000)]
    rows = InMemory(texts, encode_labels([row % 2 for row in range(2_000)]))
    corpus = read_corpus(config, TokenStore(Tokenizer(build_alphabet(False))), rows, valid=rows)
    logits = 4 * corpus.truth(corpus.valid)
    logits[::4] = 4 - logits[::4]  # right three times in four, and 98% sure
    sure = SimpleNamespace(answer=lambda *_: logits)
    temperature = distillation._temperature(sure, 2 * texts, corpus, config, Runtime.of("cpu", 1))
    assert 4 / temperature == pytest.approx(np.log(3), rel=0.03)


@pytest.mark.parametrize(
    ("mostly_answers", "frozen_teacher", "expected"),
    [(True, True, (0.0, 0.0)), (True, False, (0.1, 0.0)), (False, True, (0.3, 0.1)), (False, False, (0.3, 0.1))],
)
def test_only_many_answers_stand_in_for_regularisers(mostly_answers, frozen_teacher, expected):
    config = sized(Config(teacher="any"), 5_000, 100_000, 4, False, mostly_answers, frozen_teacher)
    assert (config.dropout, config.label_smoothing) == expected


def test_a_batch_in_parts_teaches_the_same(monkeypatch, examples, tmp_path):
    folder, weights = save_bert(tmp_path), []
    config, store = Config(precision="float32"), TokenStore(Tokenizer(build_alphabet(False)))
    corpus = read_corpus(config, store, InMemory(examples[0], encode_labels(examples[1])))
    monkeypatch.setattr(teacher.Teacher, "train", lambda self: None)  # no dropout
    for pieces in (50, 10_000):
        monkeypatch.setattr(teacher, "_PIECES_ON_CPU", pieces)
        torch.manual_seed(0)
        model = teacher.Teacher(str(folder), corpus.task)
        model.fine_tune(examples[0], corpus, config, Runtime.of("cpu", 1))
        weights.append(model.head.weight.detach())
    np.testing.assert_allclose(*weights, atol=1e-4)


@pytest.mark.usefixtures("either_teacher")
def test_validation_labels_reach_the_answers_that_they_judge_only_as_a_temperature(monkeypatch, examples, tmp_path):
    monkeypatch.setattr(distillation, "_temperature", lambda *_: 2.0)
    config, corpora = Config(teacher=str(save_bert(tmp_path))), []
    for shift in (0, 1):
        store, runtime = TokenStore(Tokenizer(build_alphabet(False)), keep_texts=True), Runtime.of("cpu", 1)
        rows = InMemory(examples[0][:90], encode_labels(examples[1][:90]))
        corpus = read_corpus(config, store, rows, unlabeled=[examples[0][90:200]])
        corpus.labels.codes[corpus.valid] = (corpus.labels.codes[corpus.valid] + shift) % 3
        with runtime.active(0):
            corpora.append(distillation.distil(config, corpus, store, runtime)[0])
    np.testing.assert_array_equal(*(corpus.targets(corpus.train) for corpus in corpora))


def test_the_pyramid_learns_word_order_from_a_teachers_answers(monkeypatch, tmp_path):
    """Sixty rows are too few for the pyramid alone, and no number is enough for the linear path."""

    def by_order(self, texts, *_):
        return np.array([[0, 5] if text.find("refund") < text.find("parcel") else [5, 0] for text in texts], "f")

    monkeypatch.setattr(teacher.Teacher, "answer", by_order)
    (texts, labels), (test, answers) = make_order_examples(1_000), make_order_examples(200, seed=1)
    student = dpcnn.DPCNNClassifier(
        teacher=str(save_bert(tmp_path, ["parcel", "refund"])), threads=1, settings={"maps": 16, "epochs": 8}
    )
    model = student.fit(texts[:60], labels[:60], unlabeled=texts[60:]).predictor_.model
    linear_answers = student.classes_[model.linear.scores(model.tokenizer(test)).argmax(1)]
    assert student.score(test, answers) > 0.9 and np.mean(linear_answers == answers) < 0.75


@pytest.mark.usefixtures("either_teacher")
def test_a_score(tmp_path):
    def scored(rows, seed):
        texts, labels = make_examples(rows, seed)
        return texts, [100.0 + 10 * list(TOPICS).index(label) for label in labels]

    student = dpcnn.DPCNNRegressor(teacher=str(save_bert(tmp_path)), threads=1, settings=TINY).fit(*scored(300, 0))
    assert student.score(*scored(90, 1)) > 0.7
    assert student.predictor_.model.record["validation"]["teacher"] < 5  # the scores' deviation is 8.2


def test_one_row_a_class_and_a_pool(tmp_path):
    weights = load_file(path := save_bert(tmp_path) / "model.safetensors")
    weights["embeddings.position_embeddings.weight"] *= 0  # a random encoder would tell texts apart by their length
    save_file({key: value.clone() for key, value in weights.items()}, path)
    student = dpcnn.DPCNNClassifier(teacher=str(tmp_path), threads=1, settings=TINY | {"epochs": 8})
    student.fit(list(TOPICS.values()), list(TOPICS), unlabeled=make_examples(600)[0])
    assert student.score(*make_examples(90, seed=1)) > 0.85


def test_balancing_gives_every_class_the_same_share():
    probabilities = frozen.balanced(np.random.default_rng(0).normal([3, 0, 0, 1], size=(500, 4)))
    np.testing.assert_allclose(probabilities.sum(1), 1)
    np.testing.assert_allclose(probabilities.mean(0), 0.25, atol=0.001)


@pytest.mark.parametrize("several", [False, True])
def test_a_student_learns_its_hints_and_the_model_lacks_them(several, monkeypatch, train, tmp_path):
    monkeypatch.setattr(hints, "_FEWEST_OUTPUTS", 3)
    seen, narrow = [], pipeline.without_hints
    monkeypatch.setattr(pipeline, "without_hints", lambda *given: seen.append(given[0]) or narrow(*given))
    monkeypatch.setattr(pipeline, "sharpened", lambda corpus: seen.append(corpus) or corpus)
    texts, labels = (make_multilabel_examples if several else make_examples)(300)
    student = train(texts, labels, teacher=save_bert(tmp_path), epochs=8)
    corpus, network = seen[0], seen[-1].eval()
    outputs = network(texts).detach().numpy()
    cosines = (normalize(outputs[:, 3:]) * corpus.hints[:300]).sum(1)
    assert outputs.shape == (300, 3 + 64) and cosines.mean() > 0.25  # by chance it is 0
    assert student.predict_proba(texts).shape == (300, 3)
    np.testing.assert_allclose(narrow(network, 3)(texts).detach(), outputs[:, :3], atol=1e-5)


def test_a_copy_is_no_second_text(train, examples, tmp_path):
    texts, labels = [*examples[0][:60], *[SECRET] * 5], [*examples[1][:60], *["bug"] * 5]
    assert not stored_keys(train(texts, labels, teacher=save_bert(tmp_path), epochs=1).predictor_.archive) & secrets()


def test_cross_validation_in_closed_form_equals_refitting():
    random = np.random.default_rng(0)
    vectors, targets, penalties = random.normal(size=(30, 5)), random.normal(size=(30, 2)), random.uniform(0.1, 1, 30)
    kernel, folds = vectors @ vectors.T, np.arange(30) % 4
    ridge, inside = frozen._ridge(kernel, targets, penalties, folds), folds != 1
    fitted = np.linalg.solve((kernel + np.diag(penalties))[np.ix_(inside, inside)], targets[inside] - ridge.mean)
    np.testing.assert_allclose(ridge.unseen[~inside], kernel[np.ix_(~inside, inside)] @ fitted + ridge.mean)


@pytest.mark.usefixtures("either_teacher")
def test_several_labels(train, tmp_path):
    student = train(*make_multilabel_examples(400), teacher=save_bert(tmp_path))
    assert student.predictor_.model.record["validation"]["model"] > 0.8


def test_a_fine_tuned_classifier_is_taken_as_it_is(monkeypatch, train, examples, tmp_path):
    monkeypatch.delattr(teacher.Teacher, "fine_tune")
    student = train(*examples, teacher=save_bert(tmp_path, ["DELIVERY", "billing", "bug"]))
    assert student.predictor_.model.record["validation"]["teacher"] == pytest.approx(1 / 3, abs=0.05)
    assert student.predict(["the my please today"]) == ["delivery"]


def test_unfit_teachers_are_refused(train, examples, tmp_path):
    with pytest.raises(dpcnn.DPCNNError, match="was fine-tuned for the labels"):
        train(*examples, teacher=save_bert(tmp_path / "other", ["billing", "spam", "bug"]))
    with pytest.raises(dpcnn.DPCNNError, match="Cannot fetch"):
        train(*examples, teacher="not a name")
    folder = save_bert(tmp_path / "coded")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for config in ({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, {"model_type": "vit"}):
        (folder / "config.json").write_text(json.dumps(config))
        with pytest.raises(dpcnn.DPCNNError, match="is not a text encoder"):
            train(*examples, teacher=folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("labels", "lost", "refused"),
    [
        (list(TOPICS), "classifier", True),
        (list(TOPICS), "pooler", True),
        (None, "query", True),
        (None, "pooler", False),
    ],
)
def test_a_teacher_must_have_every_weight_that_it_uses(labels, lost, refused, tmp_path):
    path = save_bert(tmp_path, labels) / "model.safetensors"
    save_file({key: value.clone() for key, value in load_file(path).items() if lost not in key}, path)
    if refused:
        with pytest.raises(dpcnn.DPCNNError, match=f"would answer at random.*{lost}"):
            teacher.Teacher(str(tmp_path), SingleLabel(list(TOPICS)))
    else:
        assert teacher.Teacher(str(tmp_path), SingleLabel(list(TOPICS))).head.out_features == 3


@pytest.mark.parametrize(("pad", "side"), [(None, "right"), (4, "right"), (4, "left")])
def test_a_classifier_that_reads_the_last_piece_answers_as_it_does_alone(pad, side, tmp_path):
    torch.manual_seed(0)
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 1, "bos_token_id": 2, "eos_token_id": 3, "initializer_range": 0.5}
    config = transformers.GPT2Config(
        vocab_size=len(PIECES), pad_token_id=pad, id2label=dict(enumerate(TOPICS)), **sizes
    )
    (model := transformers.GPT2ForSequenceClassification(config).eval()).save_pretrained(tmp_path)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({piece: n for n, piece in enumerate(PIECES)}, "[UNK]"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, padding_side=side).save_pretrained(tmp_path)
    texts, taught = make_examples(20)[0], teacher.Teacher(str(tmp_path), SingleLabel(list(TOPICS)))
    answers = taught.answer([*texts, ""], Config(precision="float32"), Runtime.of("cpu", 1))
    alone = [model(torch.tensor([words.encode(text).ids])).logits[0].tolist() for text in texts]
    np.testing.assert_allclose(answers[:-1], alone, atol=1e-5)


def test_a_local_teacher_loads_offline_and_leaves_the_librarys_logging_alone(monkeypatch, capfd, tmp_path):
    folder, settings = save_bert(tmp_path), transformers.logging
    before = settings.get_verbosity(), settings.is_progress_bar_enabled()
    monkeypatch.setattr(socket, "socket", None)
    capfd.readouterr()
    teacher.Teacher(str(folder), SingleLabel(list(TOPICS)))
    assert (settings.get_verbosity(), settings.is_progress_bar_enabled()) == before and not capfd.readouterr().err


@pytest.mark.parametrize(("stage", "offers"), [("teacher", 5), ("layers", 2), ("answers", 2), ("pyramid", 3)])
def test_resuming_covers_every_stage(stage, offers, monkeypatch, command, data_path, tmp_path):
    if stage == "teacher":
        monkeypatch.setattr(distillation, "_FEWEST_TO_FINE_TUNE", 0)
    arguments = ["train", data_path, "--teacher", save_bert(tmp_path / "bert"), *flags(epochs=1, batch_size=128)]
    command(*arguments, "-o", tmp_path / "whole.dpcnn")
    seen = []

    def offer(self, name, state):
        seen.append(name)
        if name == stage and seen.count(name) == offers:
            self.save(name, state())
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint.Checkpoint, "offer", offer)
    assert command(*arguments, "-o", tmp_path / "broken.dpcnn").failed
    command(*arguments, "-o", tmp_path / "broken.dpcnn", "--resume")
    assert (tmp_path / "broken.dpcnn").read_bytes() == (tmp_path / "whole.dpcnn").read_bytes()


def test_copies_keep_the_script_and_bring_in_neighbours():
    neighbours = nearest_words(
        ["good", "fine", "bad", "poor"], np.array([[1, 0], [1, 0.1], [0, 1], [0.1, 1.0]]), {"good"}, 1
    )
    assert neighbours == {"good": ["fine"]}
    copies = Perturber(["这部电影很好看", "a Good film"], Tokenizer(build_alphabet(False)), neighbours).copies(300, 0)
    assert {"a fine film", "这部电影很好看", "这部电影好看"} <= set(copies)
