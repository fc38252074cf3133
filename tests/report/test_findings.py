from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qlib_ext.portfolio.options import BP, Costs, TopK
from qlib_ext.portfolio.settings import Settings
from qlib_ext.portfolio.simulator import Simulator
from qlib_ext.report import verdict
from qlib_ext.report.explanation import explain, largest_concepts, module_shares
from qlib_ext.report.findings import Findings
from qlib_ext.report.run import Run

SMALL = Settings(strategy=TopK(topk=8, n_drop=3))


@pytest.fixture(scope="module")
def findings(provider, scores):
    return Findings.of(Run("run", scores, settings=SMALL), provider)


def test_a_backtest_at_the_break_even_cost_earns_no_excess(findings, provider, scores):
    each_way = findings.break_even * BP / 2

    result = Simulator(provider, scores).run(SMALL.strategy, Costs(each_way, each_way, 0))

    assert findings.charged == pytest.approx(20, abs=0.5)
    assert abs(result.excess.mean()) < 0.03 * findings.backtest.qlib.excess.mean()
    assert np.interp(findings.charged, findings.by_cost.index, findings.by_cost) == pytest.approx(
        findings.excess()["annual_return"]
    )


def test_the_map_holds_the_run_itself_and_other_settings(findings, provider, scores):
    grid = findings.strategy_map

    assert grid.loc[8, 3] == pytest.approx(findings.excess()["annual_return"])
    assert grid.loc[10, 1] == pytest.approx(Simulator(provider, scores).run(TopK(10, 1)).excess.mean() * 238)
    assert np.isnan(grid.loc[8, 20])


def test_years_and_curves_agree_with_the_account(findings):
    account = findings.backtest.qlib.report["account"] / 1e8

    assert list(findings.years.index) == [2016, 2017]
    assert (1 + findings.years["portfolio"]).prod() == pytest.approx(account.iloc[-1])
    np.testing.assert_allclose(findings.drawdowns["portfolio"], account / account.cummax() - 1, atol=1e-12)
    assert findings.drawdowns["excess"].min() == pytest.approx(findings.excess()["max_drawdown"])


def test_holdings_are_the_last_close_with_the_newest_ranks(findings, scores):
    last = findings.backtest.exchange.report.iloc[-1]
    newest = scores.loc[scores.index[-1][0]].rank(ascending=False)

    assert findings.holdings["weight"].sum() == pytest.approx(last["value"] / last["account"])
    assert findings.holdings["rank"].to_dict() == newest[findings.holdings.index].to_dict()
    assert findings.holdings["industry"].notna().all()


@pytest.mark.parametrize(
    ("skill", "words"),
    [
        (1, ["better than chance", "beat SH000300", "more than noise"]),
        (0, ["cannot be told from chance", "within the noise"]),
        (-1, ["wrong way round", "trailed SH000300"]),
    ],
)
def test_the_verdict_follows_the_skill(provider, returns, foresight, skill, words):
    run = Run("run", foresight(returns(provider), skill), settings=SMALL)

    text = verdict.verdict(Findings.of(run, provider))

    assert [word for word in words if word not in text] == []


def test_a_sound_run_has_no_warning(findings):
    assert list(verdict.warnings(findings)) == []
    assert "1-day return from the next close" in verdict.facts(findings)["Label"]


def test_an_untradable_label_is_flagged_with_the_tradable_figure(provider, returns, foresight):
    label = returns(provider, lag=0)
    scores = foresight(label)
    pairs = pd.DataFrame({"score": scores, "label": returns(provider)}).groupby("datetime")
    tradable = pairs.apply(lambda day: day.corr("spearman").iloc[0, 1]).mean()

    found = Findings.of(Run("run", scores, label=label, settings=SMALL), provider)

    assert verdict.verdict(found).startswith("On a label that cannot be traded")
    assert f"Rank IC is {tradable:.4f}" in next(verdict.warnings(found))
    assert "Untradable label" in verdict.summary(found, "here")


def test_predictions_inside_the_training_period_are_flagged(findings):
    run = replace(findings.run, segments={"train": tuple(pd.to_datetime(["2014-01-01", "2016-12-31"]))})

    assert "Not out of sample" in next(verdict.warnings(replace(findings, run=run)))


def test_a_backtest_other_than_the_runs_own_is_flagged(findings):
    same, other = (
        replace(findings.run, own_report=r.report) for r in (findings.backtest.qlib, findings.backtest.top30)
    )

    assert list(verdict.warnings(replace(findings, run=same))) == []
    assert "not the run's own backtest" in next(verdict.warnings(replace(findings, run=other)))


def test_topk_above_the_universe_is_on_the_first_screen(provider, scores):
    found = Findings.of(Run("run", scores, settings=Settings(strategy=TopK(topk=500))), provider)

    assert "topk is 500" in next(verdict.warnings(found))


def test_saved_tables_are_reused_only_for_the_same_data(findings, provider):
    elsewhere = findings.tables | {"basis": findings.tables["basis"].replace(str(provider.root), "/other")}

    assert Findings.of(replace(findings.run, tables=findings.tables), provider).tables is findings.tables
    assert Findings.of(replace(findings.run, tables=elsewhere), provider).basis["data"] == str(provider.root)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(seed=st.integers(0, 99), count=st.integers(1, 4))
def test_module_shares_are_slopes_on_the_score_within_days(seed, count):
    rng = np.random.default_rng(seed)
    parts = rng.normal(size=(5, 9, count)) @ rng.normal(size=(count, count))
    daily_levels = rng.normal(0, 10, (5, 1, count))
    index = pd.MultiIndex.from_product([range(5), range(9)], names=["datetime", "instrument"])

    shares = module_shares(pd.DataFrame((parts + daily_levels).reshape(45, count), index))["share"]

    within = (parts - parts.mean(axis=1, keepdims=True)).reshape(45, count)
    np.testing.assert_allclose(shares, np.polyfit(within.sum(axis=1), within, 1)[0], atol=1e-9)
    assert shares.sum() == pytest.approx(1)


def test_hidden_concepts_go_largest_first_with_their_industries():
    links = pd.DataFrame({"concept": list("XAAA"), "stock": list("YBCD"), "similarity": [0.9, 0.2, 0.6, 0.4]})

    table = largest_concepts(links, pd.Series({"B": "银行", "C": "煤炭", "D": "银行"}))

    assert table.loc["A"].tolist() == [4, pytest.approx(0.4), "银行 (2), 煤炭 (1)", "A C D B"]
    assert list(table.index) == ["A", "X"]
    assert pd.isna(table.loc["X", "industries"])


def test_tables_of_predictions_that_have_grown_since_are_not_reused(findings, provider, scores):
    earlier = Findings.of(Run("run", scores.loc[:"2016-12-31"], settings=SMALL), provider).tables

    assert Findings.of(replace(findings.run, tables=earlier), provider).basis["end"] == findings.basis["end"]


def test_a_few_days_are_not_judged_as_a_year(provider, scores):
    found = Findings.of(Run("run", scores.loc["2017-03-24":], settings=SMALL), provider)

    assert f"by {abs(found.backtest.qlib.excess.sum()):.1%} in all, over too few days" in verdict.verdict(found)
    assert "scaled up from only" in " ".join(verdict.warnings(found))


def test_equal_scores_rank_nothing(provider, scores):
    assert "ranks nothing" in verdict.verdict(Findings.of(Run("run", scores * 0, settings=SMALL), provider))


@pytest.mark.parametrize(
    ("own", "asked", "count"),
    [({}, None, 60), ({}, 5, 5), ({"explain_days": 1}, None, 1), ({"explain_days": None}, None, None)],
)
def test_a_model_explains_only_the_last_days(scores, own, asked, count):
    def explained(self, dataset, segment=slice(None)):
        return {"modules": scores.loc[segment].to_frame()}

    tables = explain(type("Model", (), {"explain": explained} | own)(), None, scores, asked)

    assert list(tables["module_days"].index) == list(scores.index.unique("datetime")[-(count or 0) :])
