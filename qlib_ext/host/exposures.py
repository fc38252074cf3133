"""Further styles for the risk model, from Qlib expressions."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from qlib_ext.data.provider import Provider
from qlib_ext.errors import ConfigError
from qlib_ext.host.expressions import evaluate, reach
from qlib_ext.portfolio.enhancement.risk import ExtraStyles


def expression_styles(expressions: Mapping[str, str], provider: Provider) -> ExtraStyles | None:
    for name, expression in expressions.items():
        if reach(expression)[1] > 0:
            raise ConfigError(f'The exposure "{name}" reads later days: {expression}. Use only the day and its past.')

    def read(stocks: pd.Index, days: pd.DatetimeIndex) -> dict[str, np.ndarray]:
        values = evaluate(list(expressions.values()), provider, stocks, days, from_start=True)
        return dict(zip(expressions, values, strict=True))

    return read if expressions else None
