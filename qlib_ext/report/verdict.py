"""The first screen of a report in words: how good the signal is, and what that was measured on."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from qlib_ext.analysis.performance import annual_return
from qlib_ext.analysis.significance import SIGNIFICANCE, mean_test
from qlib_ext.data.provider import Provider, is_index
from qlib_ext.portfolio.options import deal_fields
from qlib_ext.portfolio.settings import Settings
from qlib_ext.report import published
from qlib_ext.report.enhancement import enhancement_line
from qlib_ext.report.findings import BP, Findings
from qlib_ext.report.page import Headline, number

SIMULATED = "SIMULATED MARKET: these figures say nothing about real stocks."
FEW_DAYS = 20  # a return over fewer says nothing of a year
SAME_RETURN = 5e-4  # a year
# Over any long span, more A-shares than this have been delisted.
FEW_DEPARTURES = 0.02


def verdict(findings: Findings) -> str:
    return f"{_ranking(findings)} {_gain(findings)}"


def headlines(findings: Findings) -> list[Headline]:
    ic, excess, exchange = findings.ic, findings.excess(), findings.excess("exchange")

    def estimate(name: str, row: pd.Series, figure: str, spec: str, note: str) -> Headline:
        return Headline(name, number(row[figure], spec), f"± {number(row[f'{figure}_se'], spec)}", note)

    drawdown, turnover = number(excess["max_drawdown"], ".1%"), annual_return(findings.turnover)
    return [
        estimate("Rank IC", ic, "rank_ic", ".4f", f"Rank ICIR {number(ic['rank_icir'], '.2f')}"),
        estimate("IC", ic, "ic", ".4f", f"ICIR {number(ic['icir'], '.2f')}"),
        estimate("Annual excess after costs", excess, "annual_return", ".1%", "Qlib's protocol"),
        estimate("Information ratio", excess, "information_ratio", ".2f", f"excess drawdown {drawdown}"),
        estimate(
            "Excess, exchange rules",
            exchange,
            "annual_return",
            ".1%",
            f"information ratio {number(exchange['information_ratio'], '.2f')}",
        ),
        Headline(
            "Break-even cost",
            f"{findings.break_even:.0f} bp" if findings.break_even > 0 else "none",
            note=f"a round trip; {turnover:.0f} trips a year",
        ),
    ]


def warnings(findings: Findings) -> Iterator[str]:
    """What makes the headline figures mean something other than they seem to."""
    basis, run, decay = findings.basis, findings.run, findings.tables["ic_by_horizon"]["rank_ic"]
    tradable = f"On the tradable {decay.index[0]}-day return, Rank IC is {number(decay.iloc[0], '.4f')}."
    if basis["lag"] == "0":
        yield f"Untradable label: its return starts on the scores' own day, before they can be traded. {tradable}"
    elif basis["lag"] == "unknown":
        yield f"The label is no plain return, so whether it can be traded is unknown. {tradable}"
    yield from findings.backtest.surprises
    if leak := run.in_sample(*pd.to_datetime(basis[["start", "end"]])):
        yield leak
    if (days := len(findings.backtest.simulator.days)) < FEW_DAYS:
        yield f"The annual figures are scaled up from only {days} trading days."
    if run.own_report is not None:
        own, here = (annual_return(r["return"] - r["cost"]) for r in (run.own_report, findings.backtest.qlib.report))
        if abs(own - here) > SAME_RETURN:
            yield (
                f"This is not the run's own backtest, which returned {number(own, '.1%')} a year after costs against "
                f"{number(here, '.1%')} here. Its strategy, signal or data differs, or Qlib broke ties otherwise."
            )


def facts(findings: Findings) -> dict[str, str]:
    basis, run, settings = findings.basis, findings.run, findings.backtest.settings
    periods = [f"{name} {start:%Y-%m-%d} to {end:%Y-%m-%d}" for name, (start, end) in run.segments.items()]
    universe = [f'on the market "{run.tags["train_universe"]}"'] if "train_universe" in run.tags else []
    stated = {
        "Data": data_text(findings.provider),
        "Test": f"{basis['start']} to {basis['end']}, {number(findings.ic['stocks'], ',.0f')} stocks a day",
        "Label": f"{basis['span']}: {basis['label']}",
        "Model": ", ".join(filter(None, [run.model, *periods, *universe])) or "Unknown: only predictions were given",
        "Strategy": strategy_text(settings) + ("" if run.settings else " (the default)"),
        "Costs": costs_text(settings),
        **enhancement_line(run.enhancement),
        "Benchmark": _benchmark(findings),
        "Concepts": _covering(run.tags.get("concepts", "None recorded"), run.tags.get("concept_coverage")),
        "Market caps": _covering(run.tags.get("caps", ""), run.tags.get("cap_coverage")),
        "Survivorship": _survivorship(findings),
    }
    if parts := published.differences(findings):
        stated["Qlib's table"] = f"Not comparable: it differs in {', '.join(parts)}"
    return {name: fact for name, fact in stated.items() if fact}


def summary(findings: Findings, place: str) -> str:
    """A few lines for the terminal. ``place`` is where the page is."""
    stated = facts(findings)
    lines = {line.name: f"{line.value} {line.error.replace('±', '+/-')}".strip() for line in headlines(findings)}
    if not published.differences(findings):
        hist = published.ROWS.iloc[0]
        lines["Qlib's published HIST"] = (
            f"Rank IC {hist['rank_ic']:.4f}, excess {hist['annual_excess']:.1%}, "
            f"information ratio {hist['information_ratio']:.2f}. {published.caveat(findings)}".strip()
        )
    lines |= enhancement_line(findings.run.enhancement)
    lines |= {"Data": f"{stated['Data']}; {stated['Test']}", "Report": place}
    title = ", ".join(filter(None, [findings.run.name, findings.run.origin]))
    return "\n".join(
        [
            *[SIMULATED] * findings.provider.simulated,
            title,
            verdict(findings),
            *(f"Warning: {warning}" for warning in warnings(findings)),
            *(f"  {name:<27}{text}" for name, text in lines.items()),
        ]
    )


def data_text(provider: Provider) -> str:
    root = provider.root
    shown = "~" / root.relative_to(Path.home()) if root.is_relative_to(Path.home()) else root
    return f"{'SIMULATED' if provider.simulated else 'Real'} market, {shown}"


def benchmark_name(settings: Settings) -> str:
    return settings.benchmark if isinstance(settings.benchmark, str) else "the run's own benchmark"


def strategy_text(settings: Settings) -> str:
    strategy, prices = settings.strategy, " and ".join(dict.fromkeys(deal_fields(settings.protocol.deal_price)))
    swapped = "all that fall out" if strategy.n_drop is None else strategy.n_drop
    return f"Hold {strategy.topk}, swap {swapped} a day at the next {prices}; {settings.account:,.0f} yuan"


def costs_text(settings: Settings) -> str:
    costs = settings.costs
    fees = f"{costs.open_cost / BP:g} bp to buy, {costs.close_cost / BP:g} bp to sell, {costs.min_cost:g} yuan at least"
    return fees + (f", impact {costs.impact_cost:g}" if costs.impact_cost else "")


def _ranking(findings: Findings) -> str:
    if not findings.ic["days"]:
        return "The signal ranks nothing: on no day do both the scores and the returns differ among stocks."
    words = {
        1: "the signal ranks stocks better than chance.",
        0: "the signal's ranking cannot be told from chance.",
        -1: "the signal ranks stocks the wrong way round.",
        None: "the period is too short to judge the ranking.",
    }[_side(findings.tables["daily_ic"]["rank_ic"], int(findings.basis["horizon"]))]
    return f"On a label that cannot be traded, {words}" if findings.basis["lag"] == "0" else words.capitalize()


def _gain(findings: Findings) -> str:
    excess, benchmark = findings.backtest.qlib.excess, benchmark_name(findings.backtest.settings)
    lead = f"After costs, its portfolio {'beat' if excess.sum() > 0 else 'trailed'} {benchmark} by"
    if len(excess) < FEW_DAYS:
        return f"{lead} {abs(excess.sum()):.1%} in all, over too few days to judge."
    noise = "more than noise" if _side(excess) else "within the noise"
    return f"{lead} {abs(annual_return(excess)):.1%} a year, which is {noise}."


def _side(daily: pd.Series, overlap: int = 1) -> int | None:
    """The sign of a mean that is more than noise, else 0; None if its error is unknown."""
    test = mean_test(daily, overlap)
    return int(np.sign(test["mean"])) * int(test["p"] < SIGNIFICANCE) if np.isfinite(test["p"]) else None


def _benchmark(findings: Findings) -> str:
    backtest = findings.backtest
    if not is_index(pd.Index([name := benchmark_name(backtest.settings)]))[0]:
        return name
    index = f"{name}, a price index"
    if backtest.total_return is None:
        return f"{index}: it lacks the dividends that the portfolio earns"
    excess = backtest.summary.loc[("qlib", "excess_over_total_return"), "annual_return"]
    return f"{index}; over its total return the excess is {number(excess, '.1%')}"


def _covering(what: str, share: str | None) -> str:
    covered = pd.to_numeric(share, errors="coerce")
    return what[:1].upper() + what[1:] + (f"; {covered:.0%} of stocks covered" if covered > 0 else "")


def _survivorship(findings: Findings) -> str:
    if findings.departures is None:
        return "Unknown: the data has no list of all its stocks"
    gone, stocks = findings.departures
    found = f"The data lists {gone:,} of its {stocks:,} stocks as delisted"
    return found if gone >= FEW_DEPARTURES * stocks else f"{found}: failures seem to be missing, which flatters returns"
