"""The one way from a Qlib dataset to ``Samples``."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from qlib.data.dataset import DatasetH
from qlib.data.dataset.handler import DataHandlerLP

from qlib_ext.errors import ConfigError
from qlib_ext.handlers import Alpha360, VisibilityGraph
from qlib_ext.handlers.concept import Additions
from qlib_ext.handlers.table import BARS
from qlib_ext.models.inputs import side
from qlib_ext.models.inputs.from_frame import frame_grid
from qlib_ext.models.inputs.from_panel import cuts_windows, feature_processors, panel_grid
from qlib_ext.models.inputs.grid import Grid
from qlib_ext.models.inputs.labels import known_labels, loss_weights
from qlib_ext.models.inputs.segments import Segment, check_fit_dates, check_order, resolve
from qlib_ext.training.options import TrainingOptions
from qlib_ext.training.samples import Samples

logger = logging.getLogger(__name__)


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
    if shared:
        raise needs_panel("Shared history", 'Change the dataset, or fit with "history: window".')
    if pool is not None:
        raise needs_panel("train_instruments")
    return frame_grid(dataset, segment, options.d_feat, labelled, training)


def needs_panel(option: str, remedy: str = "Drop one or the other.") -> ConfigError:
    return ConfigError(
        f"{option} needs a plain DatasetH on a daily handler from qlib_ext.handlers, with no processor that needs the "
        f"whole DataFrame; it would have to be skipped. {remedy}"
    )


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
        if options.jitter:
            logger.warning("jitter shifts the slow daily features. Windows have none, so it is left out.")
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
    labels = known_labels(dataset, grid, options, options.horizons)
    samples = grid.samples(concepts, caps, labels)
    if reweighter is not None:
        samples = replace(samples, weights=loss_weights(dataset, segment, grid, reweighter))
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
    labels = known_labels(dataset, grid, options, horizons=()) if labelled else None
    return grid.samples(concepts, caps, labels)


def _expressions(dataset: Any) -> dict[str, str]:
    return dataset.handler.data_loader.extra if isinstance(dataset.handler, Alpha360) else {}


def _reads_bars(dataset: Any) -> bool:
    """Whether its features are the panel's bars. ``VisibilityGraph``'s are statistics, which only its frame has."""
    return on_panel(dataset) and not isinstance(dataset.handler, VisibilityGraph)


def on_panel(dataset: Any) -> bool:
    """Whether the panel holds all that the dataset means: nothing of the user's own acts on its DataFrame."""
    plain = type(dataset) is DatasetH and not dataset.fetch_kwargs
    return plain and isinstance(dataset.handler, Alpha360) and dataset.handler.lazy
