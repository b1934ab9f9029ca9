"""UTF-8 bytes to code points."""

import numpy as np

from dpcnn.export.standalone.runs import offsets_of, owners_of
from dpcnn.export.standalone.values import Value
from dpcnn.text.alphabet import CODE_POINTS

END = CODE_POINTS  # follows each text, so that nothing looks past it into the next

_REPLACEMENT = 0xFFFD
_FOLLOWER, _LEAD = 2, 3  # a byte's top two bits
_FOLLOWERS_AFTER = np.repeat(np.array([1, 2, 3, 4], np.int32), [32, 16, 8, 8])  # by a lead's other six bits


def decode(data: Value, lengths: Value) -> Value:
    """The code points of all texts, as int32. A stray following byte is skipped, and a broken sequence is U+FFFD."""
    graph = data.graph
    offsets = offsets_of(lengths + 1)
    sources = graph.arange(offsets[-1]) - owners_of(offsets)
    units = data.joined([0]).cast(np.int32)[sources].put(offsets[1:] - 1, END)
    tops = units // 64
    return graph.when((data > 127).any(), lambda: [_decode_sequences(units, tops)[tops != _FOLLOWER]], [units])[0]


def _decode_sequences(units: Value, tops: Value) -> Value:
    """Each lead byte replaced by its sequence's code point."""
    graph = units.graph
    leads = (tops == _LEAD).nonzero()
    bits = units[leads] & 63
    followers = graph.constant(_FOLLOWERS_AFTER)[bits]
    codes = bits & units.like(63 >> _FOLLOWERS_AFTER)[bits]
    whole = followers < 4
    padded = units.joined([END, END])
    for distance in (1, 2, 3):
        unit, needed = padded[leads + distance], followers >= distance
        whole = whole & (~needed | (unit // 64 == _FOLLOWER))
        codes = codes + (codes * 63 + (unit & 63)) * needed  # where needed, six more bits
    return units.put(leads, (whole & (codes < CODE_POINTS)).where(codes, _REPLACEMENT))
