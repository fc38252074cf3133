"""Lay a run's findings out as a page."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from qlib_ext.report import charts, published, verdict
from qlib_ext.report.embedding import embedding_blocks
from qlib_ext.report.enhancement import enhancement_blocks, excess_chart
from qlib_ext.report.explanation import largest_concepts
from qlib_ext.report.findings import Findings
from qlib_ext.report.page import Chart, Page, Section, Table, number
from qlib_ext.report.prototypes import prototypes_table
from qlib_ext.report.visibility import visibility_blocks

Blocks = Iterator[Chart | Table]

CURVES = {
    "portfolio": "Portfolio",
    "excess": "Excess, summed",
    "exchange_excess": "Excess, exchange rules",
    "benchmark": "Benchmark",
}
ACCOUNTS = {"qlib": "Qlib's protocol", "exchange": "Exchange rules", "top30": "Daily top 30, exchange rules"}
SERIES = {"return": "Return", "excess": "Excess", "excess_over_total_return": "Excess over total return"}
PORTFOLIOS = {
    "long": "Top group",
    "short": "Bottom group",
    "benchmark": "Benchmark",
    "excess": "Top less benchmark",
    "long_short": "Top less bottom",
}
RANK_IC = {"rank_ic": ("Rank IC", ".4f"), "rank_ic_se": ("±", ".4f")}
IC_COLUMNS = RANK_IC | {"rank_icir": ("Rank ICIR", ".2f"), "ic": ("IC", ".4f"), "stocks": ("Stocks", ",.0f")}
EXCESS_COLUMNS = {
    "excess_return": ("Excess", ".1%"),
    "excess_return_se": ("±", ".1%"),
    "excess_sharpe": ("Sharpe", ".2f"),
    "excess_drawdown": ("Drawdown", ".1%"),
    "win_rate": ("Months won", ".0%"),
    "turnover": ("Turnover", ".0%"),
}
CONCEPTS_SHOWN, HOLDINGS_SHOWN, INDUSTRIES_SHOWN = 8, 60, 35
MONTH = 20


def report_page(findings: Findings) -> Page:
    enhanced = findings.run.enhancement
    of_topk = "TopK-dropout: " if enhanced else ""
    parts = {
        "Index enhancement": enhancement_blocks,
        "Ranking power": _ranking,
        "Groups": _groups,
        f"{of_topk}Portfolio and exchange rules": _portfolio,
        f"{of_topk}Costs and settings": _costs,
        "Styles and industries": _styles,
        "Model": _model,
        "Embeddings from fund holdings": embedding_blocks,
        "Visibility graphs": visibility_blocks,
        f"{of_topk}Latest holdings": _holdings,
    }
    return Page(
        kind="Signal report",
        title=findings.run.name,
        subtitle=findings.run.origin,
        simulated=findings.provider.simulated,
        verdict=verdict.verdict(findings),
        warnings=list(verdict.warnings(findings)),
        headlines=verdict.headlines(findings),
        front=[excess_chart(enhanced)] if enhanced else list(_net_value(findings)),
        facts=verdict.facts(findings),
        sections=[Section(title, list(blocks(findings))) for title, blocks in parts.items()],
        data={
            "daily": findings.net_values.join([findings.drawdowns.add_suffix("_drawdown"), findings.turnover]),
            "daily_ic": findings.tables["daily_ic"],
            "strategy_map": findings.strategy_map.stack().rename("annual_excess").to_frame(),
        },
    )


def _net_value(findings: Findings) -> Blocks:
    curves, drawdowns = findings.net_values.rename(columns=CURVES), findings.drawdowns.rename(columns=CURVES)
    # The first screen of an enhanced run states that portfolio's terms, not these.
    terms = "".join(f"{fact}. " for fact in verdict.topk_facts(findings).values()) if findings.run.enhancement else ""
    yield Chart("net_value", "Net value after costs, and drawdown", charts.net_value(curves, drawdowns), terms.strip())
    if not published.differences(findings):
        columns = {
            "rank_ic": ("Rank IC", ".4f"),
            "ic": ("IC", ".4f"),
            "annual_excess": ("Annual excess", ".2%"),
            "information_ratio": ("Information ratio", ".2f"),
        }
        note = f"Same stocks, label, test period, strategy and costs. {published.caveat(findings)}"
        yield Table("published", "Beside Qlib's published rows", published.beside(findings), columns, note)


def _ranking(findings: Findings) -> Blocks:
    tables = findings.tables
    monthly, decay = tables["ic_by_month"]["rank_ic"], tables["ic_by_horizon"]
    running = tables["daily_ic"]["rank_ic"].fillna(0).cumsum()
    yield Chart(
        "rank_ic", "Rank IC by month", charts.monthly_ic(monthly.set_axis(pd.to_datetime(monthly.index)), running)
    )
    by_days = decay.rename_axis("Days held, from the next close")
    yield Chart("ic_decay", "Rank IC by horizon", charts.bars(by_days["rank_ic"], by_days["rank_ic_se"]))

    rows = [tables["ic"].set_axis(["All scored stocks"])]
    if "tradable_ic" in tables:
        rows.append(tables["tradable_ic"].set_axis(["Tradable at the next close"]))
    if "ic_by_universe" in tables:
        rows.append(_narrower(tables["ic_by_universe"], tables["ic"]))
    if "neutral_ic" in tables:
        rows.append(tables["neutral_ic"].rename(index="Neutral to {}".format))
    dropped = tables["dropped"]["rows"].drop("used")
    causes = "; ".join(f"{count:,} ({cause})" for cause, count in dropped[dropped > 0].items())
    yield Table(
        "ic",
        "IC by universe",
        pd.concat(rows).rename_axis("universe"),
        IC_COLUMNS,
        causes and f"Rows left out: {causes}.",
    )
    columns = {
        "precision": ("Rose", ".1%"),
        "precision_se": ("±", ".1%"),
        "base_rate": ("Of all stocks", ".1%"),
        "map": ("MAP", ".3f"),
        "mrr": ("MRR", ".3f"),
    }
    note = "The share of each day's best k whose label is positive. MAP and MRR count a hit among the k best labels."
    yield Table("precision", "The top of the list", tables["precision"].rename_axis("top k"), columns, note)


def _narrower(by_universe: pd.DataFrame, whole: pd.DataFrame) -> pd.DataFrame:
    """Without the rows that repeat the whole, as CSI300 does for a signal of CSI300."""
    return by_universe[~np.isclose(by_universe, whole, equal_nan=True).all(axis=1)]


def _groups(findings: Findings) -> Blocks:
    tables, basis = findings.tables, findings.basis
    if "groups" not in tables:
        return
    groups, daily = tables["groups"], tables["group_returns"]
    excess = daily[groups.index.astype(str)].sub(daily["benchmark"], axis=0).fillna(0).cumsum()
    excess = excess.rename(columns={"1": "Lowest scores", str(len(groups)): "Highest scores"})
    note = f"Before costs; rebalanced {basis['rebalance']} at {basis['price']}; against {basis['benchmark']}."
    yield Chart(
        "group_curves", "Cumulative excess return by group", charts.lines(excess, percent=True, graded=True), note
    )
    by_group = groups.rename_axis("Group, from the lowest scores to the highest")
    figure = charts.bars(by_group["excess_return"], by_group["excess_return_se"], percent=True)
    yield Chart("group_excess", "Annual excess return by group", figure)
    columns, note = dict(EXCESS_COLUMNS), "Annual figures; turnover is one-way, at each rebalance."
    if "tradable_groups" in tables:
        groups = groups.assign(tradable_excess_return=tables["tradable_groups"]["excess_return"])
        columns["tradable_excess_return"] = ("Under limits", ".1%")
        note += " Under limits: the excess when traded at the close (or the open) and blocked by any limit there."
    yield Table("groups", "Groups", groups, columns, note)
    columns = {"annual_return": ("Annual", ".1%"), "annual_return_se": ("±", ".1%"), "sharpe": ("Sharpe", ".2f")}
    columns |= {"max_drawdown": ("Drawdown", ".1%"), "win_rate": EXCESS_COLUMNS["win_rate"]}
    portfolios, note = tables["group_portfolios"].rename(index=PORTFOLIOS), f"The benchmark is {basis['benchmark']}."
    yield Table("long_short", "Long and short", portfolios, columns, note)
    columns = {"days": ("Days", ",.0f")} | EXCESS_COLUMNS
    columns |= {"long_short_return": ("Long-short", ".1%"), "monotonicity": ("Monotonicity", ".2f")}
    by_universe = tables["groups_by_universe"]
    whole = by_universe.loc[["all"]]
    rows = pd.concat([tables["groups_by_year"], whole.set_axis(["All"]), _narrower(by_universe, whole)])
    yield Table(
        "top_group",
        "The top group, by year and universe",
        rows.rename_axis("part"),
        columns,
        "Annual figures.",
        wide=True,
    )


def _portfolio(findings: Findings) -> Blocks:
    backtest = findings.backtest
    if findings.run.enhancement:
        yield from _net_value(findings)
    columns = {
        "days": ("Days", ",.0f"),
        "portfolio": ("Portfolio", ".1%"),
        "benchmark": ("Benchmark", ".1%"),
        "difference": ("Difference", ".1%"),
        "information_ratio": ("Information ratio", ".2f"),
        "excess_drawdown": ("Excess drawdown", ".1%"),
    }
    note = "After costs, under Qlib's protocol. Returns are compounded over the days of each year, and not annualised."
    yield Table("years", "Year by year", findings.years, columns | RANK_IC, note, wide=True)

    accounts = backtest.summary.rename(index=ACCOUNTS | SERIES).reset_index("series")
    columns = {
        "series": ("", ""),
        "annual_return": ("Annual", ".1%"),
        "annual_return_se": ("±", ".1%"),
        "information_ratio": ("Ratio", ".2f"),
        "max_drawdown": ("Drawdown", ".1%"),
    }
    note = "After costs. Daily returns add up over 238 days a year, as in Qlib; the ratio is return over volatility."
    yield Table("accounts", "One signal, three accounts", accounts, columns, note)

    blocked = backtest.blocked.rename(index=lambda cause: cause.replace("_", " ").capitalize())
    short = {"qlib": "Qlib", "exchange": "Exchange", "top30": "Top 30"}
    columns = {f"{account}_{side}": (f"{short[account]} {side}s", ",.0f") for account, side in blocked.columns}
    orders = ", ".join(f"{len(result.order_rows):,}" for result in backtest.results.values())
    note = " ".join([f"Orders refused or cut short; the accounts made {orders} in all.", *backtest.notes])
    yield Table("blocked_orders", "Blocked orders", blocked.set_axis(list(columns), axis=1), columns, note)


def _costs(findings: Findings) -> Blocks:
    if findings.turnover.any():
        note = (
            f"The same trades earn no excess once a round trip costs {findings.break_even:.0f} bp."
            if findings.break_even > 0
            else "These trades earn no excess even at no cost."
        )
        figure = charts.cost_curve(findings.by_cost, findings.charged)
        yield Chart("cost", "The cost at which the excess vanishes", figure, note)
        trading = findings.turnover[findings.turnover.gt(0).cumsum() > 1]
        turnover = pd.DataFrame({f"{MONTH}-day mean": trading.rolling(MONTH, min_periods=1).mean()})
        note = f"{number(trading.mean(), '.1%')} of the account a day on average, after the first purchases."
        yield Chart("turnover", "One-way daily turnover", charts.lines(turnover, percent=True), note)
    own = findings.backtest.settings.strategy
    figure = charts.heatmap(findings.strategy_map, ".1%", (own.topk, own.n_drop))
    note = "The frame marks this run. Look for a broad plateau: the best cell of a test period is mostly luck."
    yield Chart("strategy_map", "Annual excess after costs, by topk and n_drop", figure, note)
    columns = {
        "turnover": ("One-way turnover", ",.0%"),
        "excess_before_costs": ("Excess before costs", ".1%"),
        "costs": ("Costs", ".1%"),
        "excess_after_costs": ("Excess after costs", ".1%"),
    }
    yield Table("trading", "What trading costs a year", findings.trading.rename(index=ACCOUNTS), columns)


def _styles(findings: Findings) -> Blocks:
    tables = findings.tables
    if "styles" in tables:
        styles = tables["styles"].rename(index=lambda name: name.replace("_", " ").capitalize())
        columns = {"correlation": ("Rank correlation", ".2f"), "coverage": ("Known for", ".0%")}
        note = f"Daily means. Market caps: {findings.basis['caps']}."
        yield Table("styles", "Correlation of the scores with styles", styles, columns, note, bar="correlation")
    if "ic_by_industry" in tables:
        industries = tables["ic_by_industry"].sort_values("rank_ic", ascending=False)
        columns = RANK_IC | {"stocks": IC_COLUMNS["stocks"], "days": ("Days", ",.0f")}
        title = "Rank IC within industries"
        yield Table("industries", title, industries, columns, bar="rank_ic", limit=INDUSTRIES_SHOWN)


def _model(findings: Findings) -> Blocks:
    curves, explanation = findings.run.curves, findings.run.explanation
    if not curves.empty:
        checked = "Validation Rank IC" if curves.columns.str.contains("rank_ic").any() else "Validation metric"
        figure = charts.training(curves.filter(like="train"), curves.filter(like="valid"), ("Training loss", checked))
        yield Chart("training", "Training", figure)
    if "module_shares" in explanation:
        note = "A module's covariance with the score, across each day's stocks, over the score's variance."
        if "module_days" in explanation:
            days = explanation["module_days"].index
            note += f" On the {len(days):,} days from {days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}."
        shares, columns = explanation["module_shares"], {"share": ("Share", ".1%")}
        yield Table("modules", "Each module's share of the score", shares, columns, note, bar="share")
    if "hidden_concepts" in explanation:
        concepts = largest_concepts(explanation["hidden_concepts"], findings.industries)
        columns = {"size": ("Size", ".0f"), "similarity": ("Similarity", ".2f"), "stocks": ("Stocks", "")}
        columns |= {"industries": ("Industries", "")} if concepts["industries"].notna().any() else {}
        note = "Stocks that the model linked on the last day by what their known concepts leave unexplained."
        title = "The largest hidden concepts"
        yield Table("hidden_concepts", title, concepts, columns, note, limit=CONCEPTS_SHOWN, wide=True)
    if "exposures" in explanation:
        yield prototypes_table(explanation["exposures"], findings.industries)


def _holdings(findings: Findings) -> Blocks:
    holdings = findings.holdings
    columns = {"weight": ("Weight", ".2%"), "days_held": ("Days held", ".0f"), "rank": ("Score rank", ".0f")}
    columns |= {name: (name.capitalize(), "") for name in ("industry", "concepts") if holdings[name].notna().any()}
    title = f"{len(holdings)} stocks at the close of {findings.last_day:%Y-%m-%d}, under exchange rules"
    yield Table("holdings", title, holdings, columns, bar="weight", limit=HOLDINGS_SHOWN, wide=True)
