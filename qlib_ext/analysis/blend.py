"""Several signals as one: a weighted sum of their daily ranks."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls

from qlib_ext.analysis.ic import ranks, z_scores
from qlib_ext.errors import DataError

# Keeps the weights unique, and even, where signals are the same.
RIDGE = 1e-6


def blended(signals: Sequence[np.ndarray], weights: ArrayLike) -> np.ndarray:
    """``(day, stock)`` scores from ``signals`` of that shape, wherever the first has one.

    Another that passes over a stock has no opinion of it. Dropping the stock instead would force its sale.
    """
    scored = np.isfinite(signals[0])
    total = sum(weight * _standard(signal, scored) for weight, signal in zip(np.asarray(weights), signals, strict=True))
    return np.where(scored, total, np.nan)


def blend_weights(signals: Sequence[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """The weights, none negative and with sum 1, whose blend follows the labels' ranks best. Days count equally.

    With ``R`` the signals' mean rank correlations and ``r`` their mean Rank ICs, they maximise ``w'r / sqrt(w'Rw)``.
    """
    judged = np.isfinite(signals[0]) & np.isfinite(labels)
    scale = np.sqrt(judged.sum(axis=1, keepdims=True).clip(1) * max(judged.any(axis=1).sum(), 1))
    rows = np.array([(_standard(values, judged) / scale)[judged] for values in (*signals, labels)])
    products = rows[:-1] @ rows.T
    root = np.linalg.cholesky(products[:, :-1] + RIDGE * np.eye(len(signals)))
    weights = nnls(root.T, np.linalg.solve(root, products[:, -1]))[0]
    if not weights.any():
        raise DataError("None of the runs has a positive Rank IC on the validation days, so none earns a weight.")
    return weights / weights.sum()


def _standard(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Each day's ranks ``among`` some stocks, with mean 0 and variance 1; 0 without a value and on a constant day."""
    present = among & np.isfinite(values)
    return z_scores(ranks(np.where(present, values, np.nan)), present)
