"""Which concepts and caps a model uses. A fit decides once, so that later imports do not change its inputs' kind."""

import logging

import numpy as np

from qlib_ext.data.caps import market_caps
from qlib_ext.data.concepts import Concepts, from_tables
from qlib_ext.data.embedding import Holdings
from qlib_ext.data.market import Market
from qlib_ext.data.side import SideStore
from qlib_ext.errors import DataError
from qlib_ext.models.inputs.grid import Grid

logger = logging.getLogger(__name__)

MIN_COVERAGE = 0.5  # below this share of the training rows, "auto" leaves imported data out
NAME_COLUMNS = {"industry": ("industry", "subindustry"), "concepts": ("concept",)}


def concept_coverage(concepts: Concepts, scored: np.ndarray) -> float:
    return float(np.take(concepts.sets.any(axis=1), concepts.chosen[scored]).mean())


def cap_coverage(caps: np.ndarray | None, scored: np.ndarray) -> float:
    return 0.0 if caps is None else float((caps[scored] > 0).mean())


def choose_concepts(grid: Grid, choice: str) -> tuple[list[str], Concepts]:
    """The sources that a handler's ``concepts`` option stands for, and their memberships."""
    sources = [] if choice == "none" or (choice == "auto" and grid.market is None) else [choice]
    if sources and choice in ("auto", "imported"):
        store = SideStore(market_of(grid, "concepts").provider.root)
        sources = [kind for kind in NAME_COLUMNS if store.sources(kind)] or [
            "derived" if choice == "auto" else "concepts"
        ]
    concepts = load_concepts(grid, sources)
    if sources and (share := concept_coverage(concepts, grid.scored)) < MIN_COVERAGE:
        logger.warning("Concepts (%s) cover only %.0f%% of the training rows.", ", ".join(sources), 100 * share)
        if choice == "auto" and sources != ["derived"]:
            return choose_concepts(grid, "derived")
    return sources, concepts


def load_concepts(grid: Grid, sources: list[str]) -> Concepts:
    if not sources:
        return Concepts.none(*grid.scored.shape)
    market = market_of(grid, "concepts")
    if sources == ["derived"]:
        return market.clusters()
    store, tables = SideStore(market.provider.root), []
    if sources == ["holdings"]:
        return Holdings(store).concepts(grid.days, grid.stocks, grid.scored)
    for kind in sources:
        if (timeline := store.timeline(kind)) is None:
            raise DataError(
                f'The model needs {kind}, and {store.folder} has none. Run "qlib-ext data import {kind} FILE".'
            )
        tables += [(timeline, column) for column in NAME_COLUMNS[kind]]
    return from_tables(tables, grid.days, grid.stocks.str.upper())


def choose_caps(grid: Grid, choice: bool | str) -> np.ndarray | None:
    if choice != "auto":
        return load_caps(grid) if choice else None
    caps = None if grid.market is None else market_caps(grid.market.provider, grid.stocks, grid.days)
    if caps is not None and (share := cap_coverage(caps, grid.scored)) < MIN_COVERAGE:
        logger.warning("The imported shares cover only %.0f%% of the training rows.", 100 * share)
        return None
    return caps


def load_caps(grid: Grid) -> np.ndarray:
    caps = market_caps(market_of(grid, "market caps").provider, grid.stocks, grid.days)
    if caps is None:
        raise DataError('The model needs market caps. Run "qlib-ext data import shares FILE", and the same for splits.')
    return caps


def market_of(grid: Grid, what: str) -> Market:
    if grid.market is None:
        raise DataError(f"The model needs {what}, so it needs qlib.init() on a provider that has the dataset's days.")
    return grid.market
