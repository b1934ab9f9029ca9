import unicodedata
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import key

from dpcnn.config import Config
from dpcnn.text.alphabet import build_alphabet, is_alphabet
from dpcnn.text.encoder import make_tokenizer
from dpcnn.text.store import BLANK, TokenStore
from dpcnn.text.tokenizer import Tokenizer, batch_bounds

MODES = ["words", "characters", "spaces"]
FAMILY, THUMB = "👨\u200d👩\u200d👧", "👍🏽"
SCOTLAND = "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"
AWKWARD = "aZé1 \n\0.…ßİǅﬃﷺ㈱中が한ㅠกั่ำकि्عَّ\u0301\u0323\u200b\u200c\u200d\ufe0f\ufeff\ud800\udfff👍🏽🇫🇷\U0010ffff"

any_text = st.text(st.sampled_from(AWKWARD) | st.characters(exclude_categories=()), max_size=20)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def make(mode="words", keep_case=False):
    return Tokenizer(build_alphabet(keep_case), mode)


def spellings(tokens):
    return [[tokens.spell(word) for word in tokens.words[a:b]] for a, b in pairwise(tokens.offsets)]


def split(text, mode="words", keep_case=False):
    """The tokens, composed again so that they can be compared with typed strings."""
    return [unicodedata.normalize("NFC", word) for word in spellings(make(mode, keep_case)([text]))[0]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        (" \t\r\n\u00a0\u3000\u200b\0", ""),
        ("Hello, World!!", "hello , world ! !"),
        ("don't re-use 3.14 mp3", "don ' t re - use 3 . 14 mp3"),
        ("Привет, мир", "привет , мир"),
        ("שָׁלוֹם עולם", "שָׁלוֹם עולם"),
        ("안녕하세요 세계!", "안녕하세요 세계 !"),
        ("我爱iPhone15手机。", "我 爱 iphone15 手 机 。"),
        ("𠮷野家", "𠮷 野 家"),
        ("東京がすきデス", "東 京 が す き デ ス"),
        ("สวัสดีที่ ๑๒", "ส วั ส ดี ที่ ๑๒"),
        ("ສະບາຍດີ", "ສ ະ ບ າ ຍ ດີ"),
        ("សួស្តី", "សួ ស្ តី"),
        ("မြန်မာ", "မြ န် မာ"),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया ।"),
        ("مَرْحَبًا بالعالم؟", "مَرْحَبًا بالعالم ؟"),
    ],
)
def test_scripts(text, expected):
    assert split(text) == expected.split()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ＡＢＣ１２３，ｶﾞ", "abc123 , ガ"),
        ("CAFÉ cafe\u0301 cafe", "café café cafe"),
        ("Straße ΟΔΟΣ οδος", "strasse οδοσ οδοσ"),
        ("ﬁne 𝐁𝐨𝐥𝐝 so…", "fine bold so . . ."),
        ("“it’s”", '" it \' s "'),
        ("\ufeffhy\u00adphen", "hyphen"),
        ("می\u200cروم क्\u200dष", "میروم क्ष"),
        ("e\u0302\u0323 e\u0323\u0302", "ệ ệ"),
    ],
)
def test_folding(text, expected):
    assert split(text) == expected.split()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("wow😀😀ok", ["wow", "😀", "😀", "ok"]),
        (THUMB * 2, [THUMB, THUMB]),
        (f"a{FAMILY}b", ["a", FAMILY.replace("\u200d", ""), "b"]),
        ("❤\ufe0f❤", ["❤", "❤"]),
        ("🇫🇷🇩🇪🇫", ["🇫🇷", "🇩🇪", "🇫"]),
        (f"{SCOTLAND}!", [SCOTLAND, "!"]),
    ],
)
def test_an_emoji_is_one_token(text, expected):
    assert split(text) == expected


def test_modes_and_case():
    text = "Hé, 中文\tX"
    assert split(text, "words", True) == ["Hé", ",", "中", "文", "X"]
    assert split(text, "characters", True) == ["H", "é", ",", " ", "中", "文", " ", "X"]
    assert split(text, "spaces") == ["hé,", "中文", "x"]
    assert split("한글", "characters") == ["한", "글"]


def test_spans_point_into_the_text_as_it_was_given():
    text = f" Straße,ＡＢ e\u0301\n中{FAMILY}❤\ufe0f… "
    found = [text[start:end] for start, end in make().locate(text)[1]]
    assert found == ["Straße", ",", "ＡＢ", "e\u0301", "中", FAMILY, "❤\ufe0f", "…", "…", "…"]


def test_lone_surrogates_are_tokens_and_nul_is_a_space():
    assert spellings(make()(["a\ud83d", "\ude00b\0c"])) == [["a", "\ud83d"], ["\ude00", "b", "c"]]


def test_a_flood_of_marks_is_one_token():
    tokens = make()(["a" + "\u0301\u0323" * 50_000])
    assert (len(tokens.words), len(tokens.letters)) == (1, 100_001)


def test_keys_are_those_of_saved_models():
    assert make()(["Word 中"]).keys.tolist() == [key("word"), key("中")]


def test_every_character_equals_its_decomposition():
    characters = [character for character in map(chr, range(0x30000)) if unicodedata.decomposition(character)]
    characters += map(chr, range(0xAC00, 0xD7A4))
    for keep_case in (False, True):
        ours, plain = (
            make("words", keep_case)(texts)
            for texts in (characters, [unicodedata.normalize("NFKD", character) for character in characters])
        )
        assert np.array_equal(ours.offsets, plain.offsets)
        assert np.array_equal(ours.keys, plain.keys)


@seeded
@given(any_text.filter(lambda text: "\u0345" not in unicodedata.normalize("NFD", text)), st.sampled_from(MODES))
def test_composed_equals_decomposed(text, mode):
    """Except beside the Greek iota subscript, the one mark that folds to a letter."""
    composed, decomposed = spellings(make(mode)([unicodedata.normalize(form, text) for form in ("NFC", "NFD")]))
    assert composed == decomposed


@seeded
@given(st.lists(any_text, max_size=4), st.sampled_from(MODES), st.booleans())
def test_a_batch_equals_each_text_alone(texts, mode, keep_case):
    tokenizer = make(mode, keep_case)
    assert spellings(tokenizer(texts)) == [spellings(tokenizer([text]))[0] for text in texts]


@seeded
@given(any_text, st.sampled_from(MODES))
def test_spans_are_ordered_inside_the_text_and_cover_its_letters(text, mode):
    tokens, spans = make(mode).locate(text)
    assert spellings(tokens) == spellings(make(mode)([text]))
    assert len(spans) == len(tokens.words)
    assert all(0 <= start < end <= len(text) for start, end in spans)
    assert (np.diff(spans, axis=0) >= 0).all()
    covered = {at for start, end in spans for at in range(start, end)}
    assert covered >= {at for at, character in enumerate(text) if character.isalnum()}


def test_the_store_holds_each_word_once():
    chunks = [["a b a", ""], [" ".join(f"w{n % 300}" for n in range(1000))], ["B 中 w7"]]
    store = TokenStore(make())
    assert (store.add(chunks[:2]).tolist(), store.add(chunks[2:]).tolist()) == ([0, 1, 2], [3])
    tokens = store.tokens()
    assert spellings(tokens) == spellings(make()([text for chunk in chunks for text in chunk]))
    assert (len(tokens.keys), tokens.spell(BLANK)) == (1 + 303, "")


def test_an_alphabet_that_points_outside_itself_is_refused():
    alphabet = build_alphabet(False)
    assert is_alphabet(alphabet)
    assert not is_alphabet(alphabet[:-1])
    assert not is_alphabet(np.append(np.uint32(len(alphabet)), alphabet[1:]))


def test_batch_bounds():
    assert batch_bounds(np.array([2, 3, 9, 1, 1, 4]), 5) == [(0, 2), (2, 3), (3, 5), (5, 6)]


@pytest.mark.parametrize("texts", [["iade", "İade", "İADE", "I\u0307ade", "IADE"], ["ışık", "IŞIK", "Işık"]])
def test_turkish_capitals_fold(texts):
    tokenizer = make_tokenizer(Config())
    assert len(set(tokenizer(texts).keys.tolist())) == 1
    assert tokenizer.locate(texts[-1])[1].tolist() == [[0, 4]]
    assert (
        len(set(tokenizer(["ż", "z"]).keys.tolist()))
        == len(set(make_tokenizer(Config(keep_case=True))(["İ", "I"]).keys))
        == 2
    )
