"""Keys to rows with no search, by a minimal perfect hash function (hash and displace).

A key's low bits name a bucket, whose pilot was chosen to send each of its keys to a slot of its own. The slot holds 32
bits of its key, which tell it from the keys that are in no slot. Tables are stored in the order of the slots.
"""

from dataclasses import dataclass

import numpy as np

from dpcnn.compiled import kernel
from dpcnn.export.standalone.values import Value
from dpcnn.text.encoder import Vocabulary
from dpcnn.text.hashing import ODD, find_all

_FULLEST_BUCKET = 3  # keys, on average. Fuller buckets need fewer pilots, and far longer to find them


@dataclass(frozen=True, eq=False)
class Index:
    """Rows count from 1 here. Row 0 is for "none", and is all zeros."""

    pilots: np.ndarray
    fingerprints: np.ndarray
    sources: np.ndarray  # each row's number in the model's table, or -1. The row of unknown words is the last

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "Index":
        keys = np.unique(vocabulary.keys)
        buckets = 1 << (len(keys) // _FULLEST_BUCKET).bit_length()
        homes = (keys % np.uint64(buckets)).astype(np.int64)
        sizes = np.bincount(homes, minlength=buckets)
        keys = keys[np.argsort(homes)]
        slots = len(keys) | 1  # modulo an odd number, every bit of a key counts
        pilots, places = _displace(keys, np.cumsum(sizes), sizes, np.argsort(-sizes, kind="stable"), slots)
        fingerprints, sources = np.zeros(slots, np.int32), np.full(slots + 2, -1)
        fingerprints[places] = keys.astype(np.int32)
        sources[places + 1] = find_all(vocabulary.index, keys)
        sources[-1] = vocabulary.features.unknown
        return cls(pilots, fingerprints, sources)

    @property
    def unknown(self) -> int:
        return len(self.sources) - 1

    def arrange(self, rows: np.ndarray) -> np.ndarray:
        """Something that the model stores for each row, in this index's order."""
        blank = np.zeros((1, *rows.shape[1:]), rows.dtype)
        return np.concatenate([rows, blank])[self.sources]

    def find(self, keys: Value) -> Value:
        """The row of each key, or 0, as int32."""
        graph = keys.graph
        pilots = graph.constant(self.pilots)[(keys & len(self.pilots) - 1).cast(np.int32)]
        slots = ((keys ^ pilots) * ODD % len(self.fingerprints)).cast(np.int32)
        return (slots + 1) * (graph.constant(self.fingerprints)[slots] == keys)


@kernel
def _displace(
    keys: np.ndarray, ends: np.ndarray, sizes: np.ndarray, order: np.ndarray, slots: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each bucket's pilot and each key's slot. In `order` the fullest buckets come first, while there is room."""
    pilots, places = np.zeros(len(sizes), np.int32), np.empty(len(keys), np.int64)
    taken = np.zeros(slots, np.bool_)
    for bucket in order:
        first = at = ends[bucket] - sizes[bucket]
        while at < ends[bucket]:
            places[at] = (keys[at] ^ np.uint64(pilots[bucket])) * ODD % np.uint64(slots)
            if not taken[places[at]]:
                taken[places[at]] = True
                at += 1
                continue
            while at > first:
                at -= 1
                taken[places[at]] = False
            pilots[bucket] += 1
    return pilots, places
