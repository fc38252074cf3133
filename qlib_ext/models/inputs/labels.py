"""A grid's labels, cut at the segment's end, and their weights in the loss."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from qlib.data.dataset.handler import DataHandlerLP

from qlib_ext.errors import ConfigError, DataError
from qlib_ext.host.expressions import evaluate, forward_return, reach
from qlib_ext.models.inputs.from_frame import fetch, spread
from qlib_ext.models.inputs.grid import Grid
from qlib_ext.models.inputs.segments import Segment
from qlib_ext.training.options import TrainingOptions

logger = logging.getLogger(__name__)

USUAL_LABEL_DAYS = 2


def known_labels(dataset: Any, grid: Grid, options: TrainingOptions, horizons: tuple[int, ...]) -> np.ndarray:
    """The dataset's labels, then one for each horizon, without those that read a day after the segment."""
    assert grid.labels is not None
    labels, reaches = grid.labels, label_reaches(dataset.handler, len(grid.labels), options.label_days)
    if horizons:
        if grid.market is None:
            raise DataError("horizons need prices: call qlib.init() on a provider that has the dataset's days.")
        expressions = [forward_return(days) for days in horizons]
        labels = np.concatenate([labels, evaluate(expressions, grid.market.provider, grid.stocks, grid.days)])
        reaches += [reach(expression)[1] for expression in expressions]
    for head, days in zip(labels, reaches, strict=True):
        head[max(len(head) - days, 0) :] = np.nan
    return labels


def label_reaches(handler: Any, count: int, label_days: int | None) -> list[int]:
    fields = getattr(getattr(handler, "data_loader", None), "fields", None)
    if isinstance(fields, dict) and "label" in fields:
        reaches = [max(reach(expression)[1], label_days or 0) for expression in fields["label"][0]]
        return reaches if len(reaches) == count else [max(reaches)] * count
    if label_days is None:
        logger.warning(
            "The label's expression is unknown; taking it to read %d days ahead. If it reads more, set label_days.",
            USUAL_LABEL_DAYS,
        )
    return [USUAL_LABEL_DAYS if label_days is None else label_days] * count


def loss_weights(dataset: Any, segment: Segment, grid: Grid, reweighter: Any) -> np.ndarray:
    """The reweighter's verdict on Qlib's learning frame, with mean 1. A row outside that frame gets its day's mean."""
    if not hasattr(reweighter, "reweight"):
        raise ConfigError("The second argument of fit is a Qlib Reweighter. Pass evals_result by name.")
    frame = fetch(dataset, segment.start, segment.end, ["feature", "label"], DataHandlerLP.DK_L)
    given = reweighter.reweight(frame)
    indexed = isinstance(given, pd.Series | pd.DataFrame) and isinstance(given.index, pd.MultiIndex)
    values = np.asarray(given.reindex(frame.index) if indexed else given, np.float32).ravel()
    if len(values) != len(frame) or not ((values >= 0) & (values < np.inf)).all() or not values.any():
        raise ConfigError(f"The reweighter must give {len(frame):,} finite weights, none negative and not all 0.")
    weights = spread(pd.DataFrame(values / values.mean(), frame.index), grid.days, grid.stocks)[0]
    daily = np.nansum(weights, axis=1) / (weights == weights).sum(axis=1).clip(1)
    return np.where(weights == weights, weights, daily[:, None]).astype(np.float32)
