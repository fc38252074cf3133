"""The rules that leave stocks out, against a loop over each stock's days in whole fen."""

import pickle

import numpy as np
import pandas as pd
import pytest
from qlib.data.dataset import DatasetH

from qlib_ext.data.side import SideStore
from qlib_ext.errors import DataError
from qlib_ext.handlers import ConceptAlpha360
from qlib_ext.models.inputs.samples import training_samples
from qlib_ext.training.options import TrainingOptions
from tests.portfolio.markets import INDEX, write_market

DAYS, START = 40, 12
FIRST = {"SH600000": 0, "SH600001": 0, "SH600002": 9, "SZ000001": 20, "SZ300001": 0}
ST_STOCK, ST_DAYS = "SH600001", range(18, 30)
RULES = {"min_listed_days": 7, "drop_indices": True, "drop_st": True, "drop_limit": True, "drop_suspended": True}


@pytest.fixture
def broken(tmp_path, use_provider):
    """Sets up a market, and gives the rules that each of its rows from ``START`` on breaks."""
    random, closes, causes = np.random.default_rng(0), {}, {(day, INDEX): {"drop_indices"} for day in range(DAYS)}
    for stock, first in FIRST.items():
        fen, closes[stock] = 3000, []
        for day in range(first, DAYS):
            st, suspended = stock == ST_STOCK and day in ST_DAYS, first < day < DAYS - 1 and random.random() < 0.15
            limit = 5 if st else 10
            percent = 0 if suspended or day == first else random.choice([-limit, 1 - limit, 0, limit - 1, limit])
            fen = (fen * (100 + percent) + 50) // 100
            closes[stock].append(np.nan if suspended else fen / 100)
            breaks = (0 < first > day - 7, False, st, abs(percent) == limit, suspended)
            causes[day, stock] = {rule for rule, holds in zip(RULES, breaks, strict=True) if holds}
    provider = write_market(tmp_path / "data", closes, first=FIRST)
    known, until = (provider.calendar[[day]] for day in (ST_DAYS.start, ST_DAYS.stop))
    SideStore(provider.root).write("st", pd.DataFrame({"stock": [ST_STOCK], "known": known, "until": until}))
    use_provider(provider.root)
    return {(provider.calendar[day], stock): rules for (day, stock), rules in causes.items() if day >= START}


def handler(broken, instruments="all", **options):
    return ConceptAlpha360(instruments, min(broken)[0], infer_processors=[], learn_processors=[], **options)


def rows(handler):
    return set(handler.fetch(col_set="label").index)


def test_each_rule_leaves_out_its_own_rows_and_no_other(broken):
    assert rows(handler(broken)) == set(broken)
    for rule, value in RULES.items():
        kept = {row for row, rules in broken.items() if rule not in rules}
        assert rows(handler(broken, **{rule: value})) == kept != set(broken), rule


def test_the_rules_reach_the_scored_cells_the_training_pool_and_a_reloaded_handler(broken):
    reloaded = pickle.loads(pickle.dumps(handler(broken, ["sh600001"], train_instruments="all", **RULES)))

    samples, _ = training_samples(DatasetH(reloaded, {"train": (None, None)}), TrainingOptions(), False, False)

    scored, pool = (
        {(samples.days[day], samples.stocks[stock].upper()) for day, stock in np.argwhere(mask)}
        for mask in (samples.scored, samples.pool)
    )
    assert pool == {row for row, rules in broken.items() if not rules}
    assert scored == {row for row in pool if row[1] == "SH600001"} == {(day, s.upper()) for day, s in rows(reloaded)}


def test_rules_that_leave_nothing_are_named(broken):
    with pytest.raises(DataError, match="or all are left out by drop_indices"):
        handler(broken, [INDEX], drop_indices=True)
