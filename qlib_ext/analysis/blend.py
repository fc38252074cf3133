"""Several signals as one: a weighted sum of their daily ranks."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls

from qlib_ext.analysis.ic import centred, ranks
from qlib_ext.errors import DataError

# Keeps the weights unique, and even, where signals are the same.
RIDGE = 1e-6


def blended(signals: Sequence[np.ndarray], weights: ArrayLike) -> np.ndarray:
    """``(day, stock)`` scores from ``signals`` of that shape; NaN where any of them has no score."""
    shared = _shared(signals)
    total = sum(weight * _standard(signal, shared) for weight, signal in zip(np.asarray(weights), signals, strict=True))
    return np.where(shared, total, np.nan)


def blend_weights(signals: Sequence[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """The weights, none negative and with sum 1, whose blend follows the labels' ranks best. Days count equally.

    With ``R`` the signals' mean rank correlations and ``r`` their mean Rank ICs, they maximise ``w'r / sqrt(w'Rw)``.
    """
    shared = _shared([*signals, labels])
    scale = np.sqrt(shared.sum(axis=1, keepdims=True).clip(1) * max(shared.any(axis=1).sum(), 1))
    rows = np.array([(_standard(values, shared) / scale)[shared] for values in (*signals, labels)])
    products = rows[:-1] @ rows.T
    root = np.linalg.cholesky(products[:, :-1] + RIDGE * np.eye(len(signals)))
    weights = nnls(root.T, np.linalg.solve(root, products[:, -1]))[0]
    if not weights.any():
        raise DataError("None of the runs has a positive Rank IC on the validation days, so none earns a weight.")
    return weights / weights.sum()


def _shared(grids: Sequence[np.ndarray]) -> np.ndarray:
    return np.logical_and.reduce([np.isfinite(grid) for grid in grids])


def _standard(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Each day's ranks among the ``present`` stocks, with mean 0 and variance 1; 0 elsewhere and on a constant day."""
    deviations = centred(ranks(np.where(present, values, np.nan)), present)
    spread = np.sqrt((deviations**2).sum(axis=1, keepdims=True) / present.sum(axis=1, keepdims=True).clip(1))
    return deviations / np.where(spread > 0, spread, 1)
