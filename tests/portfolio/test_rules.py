from decimal import ROUND_HALF_UP, Decimal

import numpy as np
import pandas as pd
import pytest

from qlib_ext.data.boards import price_limits
from qlib_ext.data.side import SideStore
from qlib_ext.errors import ConfigError
from qlib_ext.portfolio.rules import tradable
from tests.portfolio.markets import write_market

NONE, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("stock", "day", "age", "st", "limit"),
    [
        ("SH600000", "1996-12-13", 900, False, NONE),
        ("SH600000", "1996-12-16", 900, False, 0.1),
        ("SZ002001", "2019-01-07", 900, True, 0.05),
        ("SH600000", "2026-07-03", 900, True, 0.05),
        ("SH600000", "2026-07-06", 900, True, 0.1),
        ("SZ300001", "2020-08-21", 900, False, 0.1),
        ("SZ300001", "2020-08-21", 900, True, 0.05),
        ("SZ300001", "2020-08-24", 900, False, 0.2),
        ("SZ301001", "2022-08-24", 900, True, 0.2),
        ("sh688001", "2019-08-01", 8, True, 0.2),
        ("BJ920002", "2025-01-06", 900, True, 0.3),
        # The first days of a listing.
        ("SH600000", "2019-01-07", 0, False, NONE),
        ("SH600000", "2019-01-08", 1, False, 0.1),
        ("SH688001", "2019-07-26", 4, False, NONE),
        ("SH688001", "2019-07-29", 5, False, 0.2),
        ("SZ300001", "2020-08-25", 1, False, NONE),
        ("SZ300001", "2020-08-25", 2, False, 0.2),  # listed the Friday before the reform
        ("SH601001", "2023-04-14", 4, False, NONE),
        ("SH601001", "2023-04-13", 4, False, 0.1),
        ("SH601001", "2023-04-17", 5, False, 0.1),
        ("BJ920002", "2025-01-06", 0, False, NONE),
        ("BJ920002", "2025-01-07", 1, False, 0.3),
    ],
)
def test_limit_by_board_date_status_and_age(stock, day, age, st, limit):
    found = price_limits(pd.DatetimeIndex([day]), pd.Index([stock]), np.array([[age]]), np.array([[st]]))

    assert found[0, 0] == pytest.approx(limit)


def masks(provider, stock, price="close", skip=0):
    found = tradable(provider, [stock], provider.calendar[skip:], price)
    return found.buy[:, 0].tolist(), found.sell[:, 0].tolist()


def test_a_limit_blocks_one_side_and_a_suspension_both(tmp_path):
    provider = write_market(tmp_path / "data", {"SH600001": [10, 11, 9.9, NAN, 10.89, 11.93]})

    buy, sell = masks(provider, "SH600001")

    assert buy == [True, False, True, False, False, True]  # the last day's 9.55% is no limit
    assert sell == [True, True, False, False, True, True]
    assert masks(provider, "SH600001", skip=4) == (buy[4:], sell[4:])


def test_limit_prices_are_rounded_to_a_fen(tmp_path):
    prices = [Decimal(cents) / 100 for cents in range(101, 900, 13)]
    closes = {}
    for n, price in enumerate(prices):
        limit = (price * Decimal("1.1")).quantize(Decimal("0.01"), ROUND_HALF_UP)
        closes[f"SH600{n:03}"] = [float(price), float(limit)]
        closes[f"SH601{n:03}"] = [float(price), float(limit) - 0.02]
    provider = write_market(tmp_path / "data", closes)

    assert tradable(provider, list(closes), provider.calendar).buy[1].tolist() == [False, True] * len(prices)


def test_the_limit_is_judged_at_the_price_traded(tmp_path):
    fields = {"SH600001": {"open": [10, 10.2, 12.1]}}
    provider = write_market(tmp_path / "data", {"SH600001": [10, 11, 11.5]}, fields=fields)

    assert masks(provider, "SH600001", "close")[0] == [True, False, True]
    assert masks(provider, "SH600001", "open")[0] == [True, True, False]
    assert masks(provider, "SH600001", "vwap") == masks(provider, "SH600001", "close")
    with pytest.raises(ConfigError, match='no price "clsoe"'):
        masks(provider, "SH600001", "clsoe")


def test_st_applies_only_while_in_force(tmp_path):
    provider = write_market(tmp_path / "data", {"SH600001": [20, 21, 22.05, 23.15]})
    spell = {"stock": ["SH600001"], "known": provider.calendar[[2]], "until": provider.calendar[[3]]}
    SideStore(provider.root).write("st", pd.DataFrame(spell))

    assert masks(provider, "SH600001")[0] == [True, True, False, True]


def test_only_a_new_listing_has_free_days(tmp_path):
    closes = np.round(10 * 1.2 ** np.arange(7), 2)
    provider = write_market(tmp_path / "data", {"SH688001": closes, "SH688002": closes}, first={"SH688002": 1})

    assert masks(provider, "SH688001")[0] == [True] + [False] * 7
    assert masks(provider, "SH688002")[0] == [False] + [True] * 5 + [False] * 2


@pytest.mark.filterwarnings("error")
def test_a_close_of_zero_is_no_price_and_sets_no_limit(tmp_path):
    with np.errstate(divide="ignore"):
        provider = write_market(tmp_path / "data", {"SH600001": [10, 0, 10.1, 11.11]})

    assert masks(provider, "SH600001") == ([True, False, True, False], [True, False, True, True])
