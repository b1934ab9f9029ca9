"""Seeded texts that are hard to tokenise alike twice."""

import random

MARKS = "\u0301\u0307\u0323\u0327\u0334\u0345\u05b8\u064e\u0651\u093c\u0e48\u20e3\u3099\U0001d165"
PIECES = [
    *"aaiiIZ1   \n\0.…ßİǅéệﬃﷺ㈱中が한ㅠกั่ำकि्ع´ｶﾞ",
    *MARKS,
    *"\u00ad\u200b\u200c\u200d\u200d\u200d\ufe0f\ufeff\ud800\U0010ffff",
    *"👍🏽👩❤←©🇫🇷🇫🇷",
    "👨\u200d👩\u200d👧",
    "🏴\U000e0067\U000e0062\U000e007f",
    "refund",
    "crash",
]
SINGLE_TEXTS = [
    "",
    " ",
    "a",
    "\u200d",
    "\u0301",
    "🇫" * 7,
    "ab" * 500,
    "i \u0301\u0307",  # the i belongs to another token
    *("İ" + "\u0323" * marks + "\u0307\u0307" for marks in (29, 30)),
    "👩\u200d" * 50,
    "👩\u0301\u3099\u200d👩 👩\u3099\u200d\u0301👩 .\u3099\u0334\u200d👩",  # a joiner sees the last mark so far
    "a" + "".join(random.Random(0).choices(MARKS[:5], k=200)),  # more marks than are put in order
]


def awkward_batches(count, seed=0):
    """Each batch draws on a few pieces, so that rare ones meet, and so that some batches lack a whole kind."""
    generator = random.Random(seed)
    for _ in range(count):
        pieces = generator.sample(PIECES, generator.choice([2, 4, 8, len(PIECES)]))
        lengths = generator.choices([0, 1, 2, 5, 12, 40], k=generator.choice([1, 3, 12]))
        yield ["".join(generator.choices(pieces, k=length)) for length in lengths]
