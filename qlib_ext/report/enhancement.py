"""An enhanced index portfolio's first screen and section, from the tables that ``EnhancementRecord`` saved."""

from collections.abc import Iterator

import pandas as pd

from qlib_ext.analysis.factor import Tables
from qlib_ext.analysis.performance import annual_return, drawdowns, performance, volatility
from qlib_ext.portfolio.result import net_returns
from qlib_ext.report import charts
from qlib_ext.report.findings import Findings
from qlib_ext.report.page import Chart, Headline, Table, number

REBALANCES_SHOWN, INDUSTRIES_SHOWN = 12, 10
# The legend has room for so many.
STYLES_DRAWN = 4
YEARS = {
    "days": ("Days", ",.0f"),
    "annual_excess": ("Excess", ".1%"),
    "tracking_error": ("Tracking error", ".1%"),
    "predicted_tracking_error": ("Predicted", ".1%"),
    "information_ratio": ("Information ratio", ".2f"),
    "information_ratio_se": ("±", ".2f"),
    "max_drawdown": ("Drawdown", ".1%"),
    "annual_turnover": ("Turnover", ".0%"),
    "annual_excess_over_total_return": ("Over total return", ".1%"),
    "information_ratio_over_total_return": ("Its ratio", ".2f"),
}
TARGETS = {
    "stocks": ("Stocks", ",.0f"),
    "tracking_error": ("Tracking error", ".2%"),
    "style": ("Largest style", ".2f"),
    "industry": ("Largest industry", ".2%"),
    "members": ("In members", ".1%"),
    "turnover": ("Sold", ".1%"),
    "untradable": ("Untradable", ".1%"),
}


def excess(tables: Tables, over: str = "bench") -> pd.Series:
    """Daily, after costs, over the price index or ``bench_total_return``."""
    return net_returns(tables["report"]) - tables["report"][over]


def headlines(tables: Tables) -> list[Headline]:
    own, total = performance(excess(tables)), performance(excess(tables, "bench_total_return"))
    drawdown, ratio = number(own["max_drawdown"], ".1%"), number(total["information_ratio"], ".2f")
    predicted = number(tables["summary"].loc["all", "predicted_tracking_error"], ".1%")
    return [
        Headline.estimate("Annual excess after costs", own, "annual_return", ".1%", "enhanced, exchange rules"),
        Headline.estimate("Information ratio", own, "information_ratio", ".2f", f"excess drawdown {drawdown}"),
        Headline.estimate("Excess over total return", total, "annual_return", ".1%", f"information ratio {ratio}"),
        Headline("Tracking error", number(own["volatility"], ".1%"), note=f"{predicted} predicted"),
    ]


def facts(tables: Tables) -> dict[str, str]:
    basis, relaxed = tables["basis"]["value"], tables["rebalances"]["relaxation"] != ""
    return {
        "Strategy": f"Enhanced {basis['benchmark']}, {basis['rebalance']}; "
        f"limits relaxed at {relaxed.sum():,} of {len(relaxed):,} rebalances",
        "Costs": basis.get("costs", ""),  # older runs did not keep them
        "Benchmark": f"{basis['benchmark']}, a price index; its total return has the members' dividends",
    }


def excess_chart(tables: Tables) -> Chart:
    daily = pd.DataFrame({"Over the price index": excess(tables)})
    daily["Over total return"] = excess(tables, "bench_total_return")
    figure = charts.net_value(1 + daily.cumsum(), daily.iloc[:, :1].apply(drawdowns))
    return Chart("enhanced_excess", "Enhanced portfolio: excess return after costs, summed", figure)


def enhancement_blocks(findings: Findings) -> Iterator[Chart | Table]:
    if tables := findings.run.enhancement:
        yield _years(tables)
        yield from _attribution(tables)
        yield from _rebalances(tables)


def _years(tables: Tables) -> Table:
    basis = tables["basis"]["value"]
    note = (
        f"Against {basis['benchmark']}, rebalanced {basis['rebalance']}, after costs, under exchange rules. Annual "
        f"figures; turnover is one-way. {basis['notes']}"
    )
    return Table("enhanced_years", "The enhanced portfolio, year by year", tables["summary"], YEARS, note, wide=True)


def _attribution(tables: Tables) -> Iterator[Chart | Table]:
    parts, exposures = tables["attribution"].rename(columns=str.capitalize), tables["exposures"]
    main = parts[["Style", "Industry", "Specific"]]
    curves = main.assign(Other=parts.drop(columns=main.columns).sum(axis=1)).cumsum()
    yield Chart("enhanced_attribution", "Where the excess came from", charts.lines(curves, percent=True))
    parts = parts.assign(Excess=parts.sum(axis=1))
    table = pd.DataFrame({"annual_return": parts.apply(annual_return), "volatility": parts.apply(volatility)})
    note = (
        "Cash is the market's move that idle money missed. Trading is the gain from the price traded to the close. "
        "Dividends is the members' adjusted return less the price index's, with any error in their prices."
    )
    columns = {"annual_return": ("Annual", ".2%"), "volatility": ("Volatility", ".2%")}
    yield Table("enhanced_parts", "The parts of the excess", table.rename_axis("part"), columns, note, "annual_return")

    for kind in exposures.columns.unique("kind"):
        active, spec = exposures[kind], ".2f" if kind == "style" else ".1%"
        table = pd.DataFrame({"mean": active.mean(), "least": active.min(), "most": active.max()})
        table["annual_return"] = tables["factor_attribution"][kind].apply(annual_return)
        table = table.sort_values("mean", key=abs, ascending=False).rename_axis(kind)
        if kind == "style":
            # Users' names for styles stay out of figures, whose font may lack their script.
            drawn = [name for name in table.index if name.isascii()][:STYLES_DRAWN]
            yield Chart("enhanced_exposures", "The largest active style exposures", charts.lines(active[drawn]))
        columns = {name: (name.capitalize(), spec) for name in ("mean", "least", "most")}
        columns["annual_return"] = ("Added a year", ".2%")
        note = "At each close. Limits bind the targets; prices and exposures drift between rebalances."
        limit = INDUSTRIES_SHOWN if kind == "industry" else None
        yield Table(f"enhanced_{kind}", f"Active exposure by {kind}", table, columns, note, "mean", limit)


def _rebalances(tables: Tables) -> Iterator[Table]:
    targets = tables["rebalances"].rename(index="{:%Y-%m-%d}".format).rename_axis("traded")
    relaxed, blocked = targets[targets["relaxation"] != ""], tables["blocked"].sum(axis=1)
    causes = ", ".join(f"{count:,} ({cause.replace('_', ' ')})" for cause, count in blocked[blocked > 0].items())
    note = (
        f"{tables['basis'].loc['limits', 'value']} Relaxed at {len(relaxed):,} of {len(targets):,} rebalances. "
        f"Orders refused or cut short: {causes or 'none'}."
    )
    yield Table("enhanced_targets", "The latest targets", targets[::-1], TARGETS, note, None, REBALANCES_SHOWN, True)
    if len(relaxed):
        columns = {"relaxation": ("What happened", "")}
        yield Table("enhanced_relaxations", "Limits that were relaxed", relaxed[["relaxation"]], columns, wide=True)
