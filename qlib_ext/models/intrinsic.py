"""The intrinsic-embedding model as a Qlib model."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from qlib.data.dataset import DatasetH

from qlib_ext.data.embedding import IMPORT, Holdings
from qlib_ext.data.embedding_chain import Chain
from qlib_ext.data.side import SideStore
from qlib_ext.errors import DataError
from qlib_ext.models.base import RankingModel
from qlib_ext.models.inputs.grid import Grid
from qlib_ext.models.inputs.segments import Segment
from qlib_ext.models.inputs.side import market_of
from qlib_ext.nn.intrinsic import IntrinsicNet, IntrinsicOptions
from qlib_ext.training.options import TrainingOptions
from qlib_ext.training.preference import Preference

logger = logging.getLogger(__name__)


class IntrinsicEmbedding(RankingModel):
    """Takes the fields of ``IntrinsicOptions`` and ``TrainingOptions`` as flat keyword arguments.

    Attributes:
        chain: The stored ``Chain`` up to the last training day. The weights hold only on its axes.
    """

    network, network_options = IntrinsicNet, IntrinsicOptions
    explain_days = None  # the report draws the whole test period

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.chain = Chain().stored()

    def fit(
        self,
        dataset: DatasetH,
        reweighter: Any = None,
        evals_result: dict | None = None,
        start_from: RankingModel | None = None,
    ) -> None:
        """As ``RankingModel.fit``. With the weights of ``start_from`` come its axes."""
        before = self.chain
        if isinstance(start_from, IntrinsicEmbedding) and start_from.shape == self.shape:
            self.chain = start_from.chain
        else:
            self.chain = Chain().stored()
        try:
            super().fit(dataset, reweighter, evals_result, start_from)
        except BaseException:
            self.chain = before  # the old weights are still there
            raise

    def read_grid(
        self, dataset: Any, segment: Segment, options: TrainingOptions, shared: bool, labelled: bool, training: bool
    ) -> Grid:
        grid = super().read_grid(dataset, segment, options, shared, labelled, training)
        if self.shape["variant"] == "lstm":
            return grid
        market = market_of(grid, "fund holdings")
        holdings, chain = Holdings(SideStore(market.provider.root), self.shape["dimensions"]), Chain.load(self.chain)
        if training:
            chain = chain.through(holdings, grid.days[-1])
            self.chain = chain.stored()
        returns = market.returns(before=self.shape["state_days"] - 1)
        first = int(grid.scored.any(axis=1).argmax())  # the days before it only warm the encoder up
        vectors, in_force = chain.on(holdings, grid.days[first:], returns.columns)
        in_force, columns = np.pad(in_force, (first, 0)), returns.columns.get_indexer(market.stocks)
        share = np.take(vectors[:, columns].any(axis=2), in_force, 0)[grid.scored].mean()
        # Unheld stocks can be scored on their own, but a fit would learn nothing of the embeddings from them.
        if not (share if training else vectors.any()):
            raise DataError(f"No stock in {segment} has an embedding. {IMPORT} with funds that held them, and refit.")
        logger.info("In %s, %.0f%% of the rows have an embedding.", segment, 100 * share)
        context = Preference(vectors, in_force, returns.to_numpy(), columns, self.shape["top_share"])
        return replace(grid, context=context)

    def explain(self, dataset: DatasetH, segment: str | slice = "test") -> dict[str, pd.DataFrame]:
        """What the network read from the holdings, with a column for each dimension; nothing for the plain LSTM.

        Returns:
            ``embeddings``: the vectors of the last day's stocks that have one. ``market_state``: each day's ``S``.
        """
        if self.shape["variant"] == "lstm":
            return {}
        samples = self._scoring(dataset, segment)[0]
        assert isinstance(samples.context, Preference)
        context, days = samples.context.cpu(), np.flatnonzero(samples.scored.any(axis=1))
        vectors = pd.DataFrame(context.vectors[context.in_force[days[-1]]].numpy(), samples.stocks.rename("stock"))
        return {
            "embeddings": vectors[samples.scored[days[-1]] & vectors.any(axis=1)],
            "market_state": pd.DataFrame(context.states[:, -1].numpy(), samples.days).iloc[days],
        }
