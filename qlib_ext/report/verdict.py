"""The first screen of a report in words: how good the signal is, and what that was measured on."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from qlib_ext.analysis.performance import annual_return
from qlib_ext.analysis.significance import SIGNIFICANCE, mean_test
from qlib_ext.data.provider import is_index
from qlib_ext.portfolio.result import net_returns
from qlib_ext.report import enhancement, published
from qlib_ext.report.findings import Findings
from qlib_ext.report.page import Headline, number
from qlib_ext.report.wording import benchmark_name, data_text, strategy_text, terminal

FEW_DAYS = 20  # a return over fewer says nothing of a year
SAME_RETURN = 5e-4  # a year
# Over any long span, more A-shares than this have been delisted.
FEW_DEPARTURES = 0.02


def verdict(findings: Findings) -> str:
    return f"{_ranking(findings)} {_gain(findings)}"


def headlines(findings: Findings) -> list[Headline]:
    """The signal's figures, then those of the enhanced portfolio if the run has one, else those of TopK-dropout."""
    ic, enhanced = findings.ic, findings.run.enhancement
    return [
        Headline.estimate("Rank IC", ic, "rank_ic", ".4f", f"Rank ICIR {number(ic['rank_icir'], '.2f')}"),
        Headline.estimate("IC", ic, "ic", ".4f", f"ICIR {number(ic['icir'], '.2f')}"),
        *(enhancement.headlines(enhanced) if enhanced else _topk_headlines(findings)),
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
    if (days := len(_leading(findings)[0])) < FEW_DAYS:
        yield f"The annual figures are scaled up from only {days} trading days."
    if run.own_report is not None:
        own, here = (annual_return(net_returns(r)) for r in (run.own_report, findings.backtest.qlib.report))
        if abs(own - here) > SAME_RETURN:
            yield (
                f"This is not the run's own backtest, which returned {number(own, '.1%')} a year after costs against "
                f"{number(here, '.1%')} here. Its strategy, signal or data differs, or Qlib broke ties otherwise."
            )


def facts(findings: Findings) -> dict[str, str]:
    basis, run = findings.basis, findings.run
    periods = [f"{name} {start:%Y-%m-%d} to {end:%Y-%m-%d}" for name, (start, end) in run.segments.items()]
    universe = [f'on the market "{run.tags["train_universe"]}"'] if "train_universe" in run.tags else []
    stated = {
        "Data": data_text(findings.provider),
        "Test": f"{basis['start']} to {basis['end']}, {number(findings.ic['stocks'], ',.0f')} stocks a day",
        "Label": f"{basis['span']}: {basis['label']}",
        "Model": ", ".join(filter(None, [run.model, *periods, *universe])) or "Unknown: only predictions were given",
        **(enhancement.facts(run.enhancement) | _topk_aside(findings) if run.enhancement else topk_facts(findings)),
        "Concepts": _covering(run.tags.get("concepts", "None recorded"), run.tags.get("concept_coverage")),
        "Market caps": _covering(run.tags.get("caps", ""), run.tags.get("cap_coverage")),
        "Survivorship": _survivorship(findings),
    }
    if parts := published.differences(findings):
        stated["Qlib's table"] = f"Not comparable: it differs in {', '.join(parts)}"
    return {name: fact for name, fact in stated.items() if fact}


def topk_facts(findings: Findings) -> dict[str, str]:
    settings = findings.backtest.settings
    return {
        "Strategy": strategy_text(settings) + ("" if findings.run.settings else " (the default)"),
        "Costs": settings.costs.in_words,
        "Benchmark": _benchmark(findings),
    }


def summary(findings: Findings, place: str) -> str:
    """A few lines for the terminal. ``place`` is where the page is."""
    stated = facts(findings)
    lines = {line.name: f"{line.value} {line.error.replace('±', '+/-')}".strip() for line in headlines(findings)}
    if findings.run.enhancement:
        lines |= {"Strategy": stated["Strategy"]} | _topk_aside(findings)
    if not published.differences(findings):
        hist = published.ROWS.iloc[0]
        lines["Qlib's published HIST"] = (
            f"Rank IC {hist['rank_ic']:.4f}, excess {hist['annual_excess']:.1%}, "
            f"information ratio {hist['information_ratio']:.2f}. {published.caveat(findings)}".strip()
        )
    lines |= {"Data": f"{stated['Data']}; {stated['Test']}", "Report": place}
    title = ", ".join(filter(None, [findings.run.name, findings.run.origin]))
    figures = (f"  {name:<27}{text}" for name, text in lines.items())
    return terminal(findings.provider, [title, verdict(findings)], warnings(findings), figures)


def _leading(findings: Findings) -> tuple[pd.Series, str, str]:
    """The daily excess returns of the portfolio that the first screen is about, its name and its benchmark's."""
    if tables := findings.run.enhancement:
        return enhancement.excess(tables), "enhanced portfolio", tables["basis"].loc["benchmark", "value"]
    return findings.backtest.qlib.excess, "portfolio", benchmark_name(findings.backtest.settings)


def _topk_headlines(findings: Findings) -> list[Headline]:
    excess, exchange = findings.excess(), findings.excess("exchange")
    drawdown, ratio = number(excess["max_drawdown"], ".1%"), number(exchange["information_ratio"], ".2f")
    break_even = f"{findings.break_even:.0f} bp" if findings.break_even > 0 else "none"
    trips = annual_return(findings.turnover)
    return [
        Headline.estimate("Annual excess after costs", excess, "annual_return", ".1%", "Qlib's protocol"),
        Headline.estimate("Information ratio", excess, "information_ratio", ".2f", f"excess drawdown {drawdown}"),
        Headline.estimate("Excess, exchange rules", exchange, "annual_return", ".1%", f"information ratio {ratio}"),
        Headline("Break-even cost", break_even, note=f"a round trip; {trips:.0f} trips a year"),
    ]


def _topk_aside(findings: Findings) -> dict[str, str]:
    """In one line, for a first screen that is about the enhanced portfolio."""
    excess, benchmark = findings.excess(), benchmark_name(findings.backtest.settings)
    return {
        "TopK-dropout": f"On the same scores, {number(excess['annual_return'], '.1%')} a year over {benchmark}, "
        f"information ratio {number(excess['information_ratio'], '.2f')}"
    }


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
    excess, portfolio, benchmark = _leading(findings)
    lead = f"After costs, its {portfolio} {'beat' if excess.sum() > 0 else 'trailed'} {benchmark} by"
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
