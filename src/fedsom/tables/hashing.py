"""64-bit hashes of text that are the same in every process and on every machine. Stored maps depend on them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fedsom.base.matrices import Indices

Hashes: TypeAlias = NDArray[np.uint64]

_MULTIPLIERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)  # those of the SplitMix64 generator
_BLOCK_BYTES = 2**18  # each byte takes a few words while it is hashed, and these then stay in the cache


def scramble(words: NDArray[np.integer]) -> Hashes:
    """A hash of each whole number. Different numbers get different hashes."""
    bits = words.astype(np.uint64)
    for multiplier in _MULTIPLIERS:
        bits ^= bits >> np.uint64(31)
        bits *= np.uint64(multiplier)
    bits ^= bits >> np.uint64(31)
    return bits


class PackedTexts(NamedTuple):
    """Text number i is `data[offsets[i]:offsets[i + 1]]`, in UTF-8."""

    data: NDArray[np.uint8]
    offsets: Indices

    @classmethod
    def of(cls, texts: Sequence[str]) -> "PackedTexts":
        joined = "".join(texts)
        if joined.isascii():
            data = joined.encode()
            lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        else:
            encoded = [text.encode(errors="replace") for text in texts]
            data = b"".join(encoded)
            lengths = np.fromiter(map(len, encoded), np.int64, len(texts))
        return cls(np.frombuffer(data, np.uint8), np.append(0, np.cumsum(lengths)))

    @property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    def hashes(self) -> Hashes:
        """The hash of each text. That of the empty text is 0."""
        n_texts = len(self.offsets) - 1
        first_bytes = np.arange(self.offsets[0], self.offsets[-1] + 1, _BLOCK_BYTES)
        first_texts = np.searchsorted(self.offsets[:-1], first_bytes)
        sums = np.zeros(n_texts, np.uint64)
        for first, stop in pairwise(np.unique(np.append(first_texts, n_texts))):
            offsets = self.offsets[first : stop + 1]
            sums[first:stop] = _weighted_sums(self.data[offsets[0] : offsets[-1]], offsets - offsets[0])
        return scramble(sums)


def hash_texts(texts: Sequence[str]) -> Hashes:
    return PackedTexts.of(texts).hashes()


def _weighted_sums(data: NDArray[np.uint8], offsets: Indices) -> Hashes:
    """For each string, the sum of its bytes, each times a random-looking odd number for its place in the string."""
    lengths = np.diff(offsets)
    longest = int(lengths.max())
    factors = scramble(np.arange(1, longest + 1)) | np.uint64(1)
    if lengths.min() == longest:  # as digests are
        return np.asarray(np.einsum("ij,j->i", data.reshape(len(lengths), longest), factors, dtype=np.uint64))
    places = np.arange(len(data)) - np.repeat(offsets[:-1], lengths)
    running = np.zeros(len(data) + 1, np.uint64)
    np.cumsum(factors[places] * data, out=running[1:])
    return np.diff(running[offsets])
