"""The one way from a Qlib dataset to ``Samples``."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from qlib.data.dataset import DatasetH
from qlib.data.dataset.handler import DataHandlerLP

from qlib_ext.errors import ConfigError, DataError
from qlib_ext.handlers import Alpha360, VisibilityGraph
from qlib_ext.handlers.concept import Additions
from qlib_ext.handlers.table import BARS
from qlib_ext.host.expressions import evaluate, forward_return, reach
from qlib_ext.models.inputs import side
from qlib_ext.models.inputs.from_frame import fetch, frame_grid, spread
from qlib_ext.models.inputs.from_panel import cuts_windows, feature_processors, panel_grid
from qlib_ext.models.inputs.grid import Grid
from qlib_ext.models.inputs.segments import Segment, check_fit_dates, check_order, resolve
from qlib_ext.training.options import TrainingOptions
from qlib_ext.training.samples import Samples

logger = logging.getLogger(__name__)

USUAL_LABEL_DAYS = 2


@dataclass(frozen=True)
class Inputs:
    """What a fit settled on, and scoring must repeat."""

    shared: bool
    features: tuple[str, ...]
    expressions: dict[str, str]
    concepts: list[str]
    caps: bool
    heads: int


def additions_of(dataset: Any) -> Additions:
    return Additions(**getattr(dataset.handler, "additions", {}))


def read_grid(
    dataset: Any, segment: Segment, options: TrainingOptions, shared: bool, labelled: bool, training: bool
) -> Grid:
    """A segment's cells and history. ``labelled`` adds the dataset's labels, and ``training`` its wider universe."""
    pool = additions_of(dataset).train_instruments if training else None
    if _reads_bars(dataset) and (shared or cuts_windows(dataset.handler)):
        series = len(BARS) + len(_expressions(dataset))
        if options.d_feat not in (None, series):
            raise ConfigError(f"d_feat is {options.d_feat}, but the handler has {series} series. Leave it out.")
        return panel_grid(dataset.handler, segment, options, shared, labelled, pool)
    if shared or pool is not None:
        raise ConfigError(
            f"{'Shared history' if shared else 'train_instruments'} needs a plain DatasetH on a daily handler from "
            "qlib_ext.handlers, with no processor that needs the whole DataFrame; it would have to be skipped. "
            + ('Change the dataset, or fit with "history: window".' if shared else "Drop one or the other.")
        )
    return frame_grid(dataset, segment, options.d_feat, labelled, training)


def training_samples(
    dataset: Any,
    options: TrainingOptions,
    uses_concepts: bool,
    uses_caps: bool,
    reweighter: Any = None,
    read: Callable[..., Grid] = read_grid,
) -> tuple[Samples, Inputs]:
    segment, additions = resolve(dataset, "train"), additions_of(dataset)
    shared = options.history == "shared" or (options.history == "auto" and _reads_bars(dataset))
    check_order(dataset)
    if not shared:
        check_fit_dates(dataset)
    grid = read(dataset, segment, options, shared, labelled=True, training=True)
    if shared and (skipped := feature_processors(dataset.handler, DataHandlerLP.DK_L)):
        logger.warning(
            "Shared history normalises its own daily features, so it leaves out the handler's %s. "
            'Fit with "history: window" to use them.',
            ", ".join(type(processor).__name__ for processor in skipped),
        )
    sources, concepts = side.choose_concepts(grid, additions.concepts if uses_concepts else "none")
    caps = side.choose_caps(grid, additions.caps if uses_caps and sources else False)
    labels = _labels(dataset, grid, options, options.horizons)
    samples = grid.samples(concepts, caps, labels)
    if reweighter is not None:
        samples = replace(samples, weights=_weights(dataset, segment, grid, reweighter))
    return samples, Inputs(shared, grid.history.names, _expressions(dataset), sources, caps is not None, len(labels))


def scoring_samples(
    dataset: Any,
    segment: Any,
    options: TrainingOptions,
    inputs: Inputs,
    labelled: bool,
    read: Callable[..., Grid] = read_grid,
) -> Samples:
    grid = read(dataset, resolve(dataset, segment), options, inputs.shared, labelled, training=False)
    expressions = _expressions(dataset)
    if grid.history.names != inputs.features or expressions != inputs.expressions:
        now, then = {*grid.history.names, *expressions.values()}, {*inputs.features, *inputs.expressions.values()}
        differing = sorted(now ^ then)[:5] or ["their order"]
        raise ConfigError(f"The dataset's features are not those of the fit. They differ in: {', '.join(differing)}.")
    concepts = side.load_concepts(grid, inputs.concepts)
    caps = side.load_caps(grid) if inputs.caps else None
    labels = _labels(dataset, grid, options, horizons=()) if labelled else None
    return grid.samples(concepts, caps, labels)


def _expressions(dataset: Any) -> dict[str, str]:
    return dataset.handler.data_loader.extra if isinstance(dataset.handler, Alpha360) else {}


def _reads_bars(dataset: Any) -> bool:
    """Whether its features are the panel's bars. ``VisibilityGraph``'s are statistics, which only its frame has."""
    return reads_panel(dataset) and not isinstance(dataset.handler, VisibilityGraph)


def reads_panel(dataset: Any) -> bool:
    """Whether the panel holds all that the dataset means: nothing of the user's own acts on its DataFrame."""
    plain = type(dataset) is DatasetH and not dataset.fetch_kwargs
    return plain and isinstance(dataset.handler, Alpha360) and dataset.handler.lazy


def _labels(dataset: Any, grid: Grid, options: TrainingOptions, horizons: tuple[int, ...]) -> np.ndarray:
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


def _weights(dataset: Any, segment: Segment, grid: Grid, reweighter: Any) -> np.ndarray:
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
