import numpy as np
import pandas as pd
import pytest

from qlib_ext.data.panel import row_index, shift
from qlib_ext.data.provider import Provider


@pytest.fixture(scope="session")
def provider(market):
    return Provider(market)


@pytest.fixture(scope="session")
def scores(provider):
    """They know some of the next month's return, from 2016-12-30 to 2017-06-29."""
    days, stocks = provider.days("2016-12-30", "2017-06-29"), pd.Index(provider.bins.stocks)
    close = provider.read(stocks, ["close"], provider.days(days[0], days[-1], after=21))["close"]
    ahead = np.nan_to_num(shift(close, -21) / shift(close, -1) - 1)[: len(days)]
    priced = np.isfinite(close[: len(days)])
    noisy = ahead + np.random.default_rng(0).normal(0, 0.2, ahead.shape)
    return pd.Series(noisy[priced], row_index(days, stocks, priced), name="score")


@pytest.fixture(scope="session")
def enhanced(scores):
    """Run the scores, or others, on a provider with flat options."""
    pytest.importorskip("cvxpy")
    from qlib_ext.analysis.signal import Signal
    from qlib_ext.portfolio.enhancement.backtest import enhance, enhanced_days
    from qlib_ext.portfolio.enhancement.options import Mandate
    from qlib_ext.portfolio.enhancement.universe import Universe

    def run(provider, predictions=scores, start=None, end=None, terms=None, **options):
        mandate, signal = Mandate.of(options), Signal.of(predictions, provider)
        return enhance(Universe(provider, enhanced_days(provider, signal, start, end), mandate), signal, mandate, terms)

    return run


@pytest.fixture(scope="session")
def run(enhanced, provider):
    with pytest.MonkeyPatch.context() as patch:  # a session's fixtures come before each test's isolation
        patch.delenv("QLIB_EXT_SIDE_URI", raising=False)
        return enhanced(provider)
