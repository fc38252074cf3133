"""Embeddings from fund holdings as further feature columns, for any handler and any model."""

from typing import Any

import pandas as pd
from qlib.data.dataset.processor import Processor

from qlib_ext.data.embedding import DIMENSIONS, Holdings
from qlib_ext.data.embedding_chain import Chain
from qlib_ext.data.side import SideStore
from qlib_ext.errors import ConfigError
from qlib_ext.host.options import refuse_unknown
from qlib_ext.host.provider import current_provider


class FundEmbeddings(Processor):
    """Adds the features ``FUND0``, ``FUND1``, ...: each stock's vector as known on the row's day, or 0 if it had none.

    Its pickle keeps the fits, so a reloaded handler stays on the axes that its model learnt.
    """

    def __init__(self, dimensions: int = DIMENSIONS, **unknown: Any) -> None:
        refuse_unknown(type(self).__name__, unknown, ["dimensions"])
        self.dimensions, self.chain = dimensions, Chain().stored()

    def fit(self, df: pd.DataFrame) -> None:
        if df.empty:
            raise ConfigError("FundEmbeddings has no rows to fit on. Check the handler's instruments and dates.")
        self.chain = Chain().through(self._holdings(), df.index.unique("datetime").max()).stored()

    def __call__(self, df: pd.DataFrame) -> pd.DataFrame:
        if not self.chain["fits"]:
            raise ConfigError("FundEmbeddings is not fitted. Put it in a handler's infer_processors.")
        (day, days), (stock, stocks) = (
            df.index.get_level_values(level).factorize(sort=True) for level in ("datetime", "instrument")
        )
        vectors, in_force = Chain.load(self.chain).on(self._holdings(), days, stocks)
        columns = pd.MultiIndex.from_product([["feature"], [f"FUND{number}" for number in range(self.dimensions)]])
        added = pd.DataFrame(vectors[in_force[day], stock], df.index, columns)
        # Qlib's time-series models take the last column for the label.
        features = df.columns.get_level_values(0) == "feature"
        return pd.concat([df.loc[:, features], added, df.loc[:, ~features]], axis=1)

    def readonly(self) -> bool:
        return True

    def _holdings(self) -> Holdings:
        return Holdings(SideStore(current_provider().root), self.dimensions)
