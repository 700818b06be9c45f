"""Words, word pairs and character pieces, hashed into a fixed number of slots, and a linear function on them."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array, Sparse
from streamcot.features.terms import Terms

BITS = 20
SLOTS = 1 << BITS
LENGTHS = np.array([0.5, 0.4, 0.77], np.float32)  # of a record's words, of its pairs and of its pieces: 1 in all
DENSE_CELLS = 1 << 22  # terms times classes; more weights than these are held as a sparse matrix

_ODD32, _ODD64 = np.uint32(0x9E3779B1), np.uint64(0x9E3779B97F4A7C15)  # multiplicative hashing (Knuth)
_LEAD_BYTES = bytes(range(0xC0, 0x100))  # Without them, a Cyrillic, Greek or Arabic letter is one byte too.
_GAP, _END, _DIGIT, _LETTER = range(4)
_KINDS = bytes({32: _GAP, 10: _END}.get(byte, _DIGIT if 48 <= byte <= 57 else _LETTER) for byte in range(256))
_PREFIXES = np.array([(1 << 8 * length) - 1 for length in range(9)], np.uint64)


class Ngrams(NamedTuple):
    """n records as 3n compressed rows: each one's words, then each one's pairs, then each one's pieces."""

    starts: Array  # (3n + 1,)
    slots: Array  # (entries,) a row may hold one twice
    amounts: Array  # (entries of the words,) float32; a pair or a piece has 1
    lengths: Array  # (3n,) float32: what each row is scaled to


def ngrams(rows: Sparse, pieces: bool = True) -> Ngrams:
    counts = np.zeros((3, len(rows.present)), np.int64)
    counts[0, rows.present] = np.diff(rows.starts)
    slots, lengths = [(rows.columns >> 32 - BITS).view(np.int32)], np.ones(counts.shape, np.float32)
    if rows.openings is not None and len(rows.openings):
        *more, counts[1, rows.present], counts[2, rows.present] = _pairs_and_pieces(rows.openings.tolist(), pieces)
        slots += more
        lengths[1:] = np.sqrt(np.minimum(counts[1] / (counts[0] + 1), 1))  # An opening says less of a long text.
    amounts = np.copysign(np.log1p(np.abs(rows.values)), rows.values).astype(np.float32)
    starts = np.concatenate([[0], counts.cumsum()]).astype(np.int32)
    lengths *= LENGTHS[:, None] if pieces else LENGTHS[:, None] / np.linalg.norm(LENGTHS[:2])
    return Ngrams(starts, np.concatenate(slots), amounts, lengths.ravel())


def _pairs_and_pieces(openings: list[bytes], with_pieces: bool) -> tuple[Array, Array, Array, Array]:
    """The slots of the pairs and of the pieces, and how many of each every text has.

    A pair is two neighbouring runs of letters or of digits, so that "64gb" and "64 gb" give the same one; a text's
    ends count as runs. A piece is the 3 or the 4 bytes from the one before a letter or digit.
    """
    text = b" \n ".join([b"", *openings, b" " * 8]).translate(None, _LEAD_BYTES)
    kinds = np.frombuffer(text.translate(_KINDS), np.uint8)
    eight, four = (np.ndarray(len(text) - 8, dtype, text, strides=1) for dtype in ("<u8", "<u4"))

    edges = np.flatnonzero(kinds[1:] != kinds[:-1]) + 1
    runs = np.flatnonzero(kinds[edges] != _GAP)
    firsts = edges[runs]
    tokens = (eight[firsts] & _PREFIXES[np.minimum(edges[runs + 1] - firsts, 8)]) * _ODD64
    pairs = ((tokens[:-1] >> 29 ^ tokens[1:]) * _ODD64 >> 64 - BITS).astype(np.int32)
    ends = np.flatnonzero(kinds[firsts] == _END)

    before = np.flatnonzero(kinds[1:] > _END) if with_pieces else np.empty(0, int)
    pieces = np.empty((len(before), 2), np.uint32)
    pieces[:, 0] = windows = four[before]
    pieces[:, 1] = windows & 0xFFFFFF
    pieces *= _ODD32
    pieces >>= 32 - BITS
    return pairs, pieces.ravel().view(np.int32), np.diff(ends), 2 * np.diff(before.searchsorted(firsts[ends]))


class NgramMap(Struct, frozen=True, dict=True):
    """The slots that labelled records have filled, and how much each counts."""

    slots: Array  # (terms − 1,) int32, commonest first; term 0 stands for all others
    gains: Array  # (terms,) float32; 0 for term 0

    @cached_property
    def places(self) -> Array:
        places = np.zeros(SLOTS, np.int32)
        places[self.slots] = np.arange(1, len(self.gains))
        return places

    def __call__(self, grams: Ngrams) -> tuple[Terms, Array]:
        """The (3n, terms) rows, and the (3n,) factors that bring them to their lengths."""
        from scipy.sparse import csr_array

        places = self.places.take(grams.slots)
        values = self.gains.take(places)
        values[: len(grams.amounts)] *= grams.amounts
        squares, filled = np.ones(len(grams.lengths), np.float32), np.diff(grams.starts) > 0
        squares[filled] = np.add.reduceat(values * values, grams.starts[:-1][filled])
        rows = csr_array((values, places, grams.starts), (len(squares), len(self.gains)))
        return rows, grams.lengths / np.sqrt(squares + np.float32(1e-20))


class NgramModel(Struct, frozen=True, dict=True):
    """Its (terms, classes) weights are compressed rows, so that its size does not grow with the classes."""

    map: NgramMap
    classes: int
    starts: Array  # (terms + 1,) int32
    columns: Array  # (weights,) int16
    weights: Array  # (weights,) float16

    @cached_property
    def parts(self) -> tuple[Array, Any]:
        """The first rows of weights as an array, whose product is far quicker, and the other rows."""
        from scipy.sparse import csr_array

        shape, first = (len(self.map.gains), self.classes), DENSE_CELLS // self.classes
        matrix = csr_array((self.weights.astype(np.float32), self.columns.astype(np.int32), self.starts), shape)
        return matrix[:first].toarray(), matrix[first:]

    def __call__(self, rows: Sparse, pieces: bool = True) -> Array:
        """(n, classes) logits."""
        (terms, factors), (first, rest) = self.map(ngrams(rows, pieces)), self.parts
        logits = (
            terms[:, : len(first)] @ first + dense(terms[:, len(first) :] @ rest) if rest.shape[0] else terms @ first
        )
        return (logits * factors[:, None]).reshape(3, -1, self.classes).sum(0)


def dense(matrix: Any) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
