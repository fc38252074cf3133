"""Ranks and daily correlations of ``(day, stock)`` arrays, in which NaN is a missing value."""

from collections.abc import Iterator

import numpy as np

# Work on a few rows at a time: temporaries then stay in the cache and are never faulted in afresh.
BLOCK_CELLS = 1 << 16
# For work with a fixed cost for each block, whose temporaries need only be small beside the whole.
LARGE_BLOCK_CELLS = 1 << 20


def blocks(values: np.ndarray, cells: int | None = None) -> Iterator[slice]:
    """Runs of rows of about so many ``cells``; by default, few enough to stay in the cache."""
    step = max((cells or BLOCK_CELLS) // max(values.shape[-1], 1), 1)
    return (slice(start, start + step) for start in range(0, len(values), step))


def ranks(values: np.ndarray) -> np.ndarray:
    """Ranks from 1 along the last axis; ties share their average and NaN stays NaN.

    The result is float32 for float32 input, in which ranks are exact, and float64 otherwise.
    """
    dtype = np.float32 if values.dtype == np.float32 else np.float64
    result = np.empty(values.shape, dtype)
    if values.size:
        rows, ranked = values.reshape(-1, values.shape[-1]), result.reshape(-1, values.shape[-1])
        for block in blocks(rows):
            ranked[block] = _rank_block(rows[block], rows[block] == rows[block], dtype(np.nan))
    return result


def best_first(scores: np.ndarray) -> np.ndarray:
    """For a block of days, the stocks from the highest score down. Ties, and those with none, go in their own order."""
    order = _sort(-scores, scores == scores)[0].reshape(scores.shape)
    return order - np.arange(len(scores))[:, None] * scores.shape[1]


def ic(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each day's Pearson correlation over the stocks where both are finite; NaN if either is constant there."""
    return _correlate(scores, labels, ranked=False)


def rank_ic(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each day's Spearman correlation over the stocks where both are finite; NaN if either is constant there."""
    return _correlate(scores, labels, ranked=True)


def _correlate(scores: np.ndarray, labels: np.ndarray, ranked: bool) -> np.ndarray:
    result = np.empty(len(scores))
    for block in blocks(scores):
        pair = scores[block], labels[block]
        both = np.isfinite(pair[0]) & np.isfinite(pair[1])
        if ranked:
            x, y = (_rank_block(side, both, np.float64(0)) for side in pair)
            # Sums of ranks are exact, so the mean can be taken out afterwards.
            count = both.sum(axis=1)
            offset = count * (count + 1) ** 2 / 4
        else:
            (x, y), offset = (centred(side, both) for side in pair), 0
        with np.errstate(invalid="ignore"):
            result[block] = (_dot(x, y) - offset) / np.sqrt((_dot(x, x) - offset) * (_dot(y, y) - offset))
    return result


def centred(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Float64 distances from each day's mean over the ``present`` stocks, and 0 for the others."""
    if not values.size:
        return np.zeros(values.shape)
    # Starting from one of the day's own values makes a constant day exactly 0, which subtracting its mean may not.
    origin = np.take_along_axis(values, present.argmax(axis=1)[:, None], axis=1)
    result = np.where(present, values, origin).astype(np.float64, copy=False)
    with np.errstate(invalid="ignore"):
        result -= origin
    count = present.sum(axis=1, keepdims=True)
    result -= result.sum(axis=1, keepdims=True) / np.maximum(count, 1)
    result *= present
    result[count[:, 0] == 0] = 0
    return result


def z_scores(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    """``centred``, with variance 1 over each day's ``present`` stocks; 0 on a constant day."""
    distances = centred(values, present)
    variance = (distances**2).sum(axis=1, keepdims=True) / np.maximum(present.sum(axis=1, keepdims=True), 1)
    return distances / np.sqrt(np.where(variance > 0, variance, 1))


def _dot(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (x[:, None] @ y[:, :, None])[:, 0, 0]


def _rank_block(values: np.ndarray, present: np.ndarray, fill: np.floating) -> np.ndarray:
    """The ranks of the ``present`` cells within their rows, of ``fill``'s type, and ``fill`` for the others."""
    order, keys = _sort(values, present)
    last = np.iinfo(keys.dtype).max
    ranked = keys != last
    positions = np.where(ranked, np.arange(1, keys.shape[1] + 1, dtype=fill.dtype), fill).ravel()

    ranked[:, -1:] = False
    tied = np.flatnonzero(ranked.ravel()[:-1] & (keys.ravel()[:-1] == keys.ravel()[1:]))
    if len(tied):
        starts = np.flatnonzero(np.diff(tied, prepend=-2) > 1)
        lengths = np.diff(starts, append=len(tied))
        positions[tied] = positions[tied + 1] = np.repeat(positions[tied[starts]] + lengths / 2, lengths)

    result = np.empty_like(positions)
    result[order] = positions
    return result.reshape(values.shape)


def _sort(values: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices into the flattened block that sort each row, and integers in that order that compare as the values do.

    The sort is stable. The cells that are not ``present`` come last, with the largest integer.
    """
    floats = np.add(values, 0, dtype=np.float32 if values.dtype == np.float32 else np.float64, order="C")  # -0 is 0
    keys, bits = floats.view(f"i{floats.itemsize}"), 8 * floats.itemsize
    last = np.iinfo(keys.dtype).max
    keys ^= (keys >> (bits - 1)) & last
    np.putmask(keys, ~present, last)

    # Sorting a key and its index as one word is several times faster than an argsort.
    cells, low = np.arange(keys.size).reshape(keys.shape), (1 << keys.size.bit_length()) - 1
    words = np.left_shift(keys, 32, dtype=np.int64) if bits == 32 else keys & ~low
    words |= cells
    words.sort(axis=1)
    words &= low
    ordered = keys.take(words)
    # The index took the place of a float64's last bits, and now and then they decide.
    if bits == 64 and (ordered[:, 1:] < ordered[:, :-1]).any():
        words = keys.argsort(axis=1, kind="stable") + cells[:, :1]
        ordered = keys.take(words)
    return words.ravel(), ordered
