"""Several runs side by side: the numbers, and their page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from qlib_ext.analysis.compare import compare
from qlib_ext.analysis.factor import Factor, Tables
from qlib_ext.analysis.options import FactorOptions
from qlib_ext.analysis.signal import Signal
from qlib_ext.analysis.significance import SIGNIFICANCE
from qlib_ext.data.provider import Provider
from qlib_ext.errors import DataError
from qlib_ext.portfolio.settings import Settings
from qlib_ext.portfolio.simulator import Simulator, trading_days
from qlib_ext.report import charts
from qlib_ext.report.page import Chart, Page, Section, Table, number
from qlib_ext.report.run import Run
from qlib_ext.report.wording import benchmark_name, data_text, strategy_text, terminal

# Each measure's name and format.
MEASURES = {"rank_ic": ("Rank IC", ".4f"), "ic": ("IC", ".4f"), "annual_excess": ("Annual excess", ".1%")}
COLUMNS = {
    "name": ("Name", ""),
    "rank_ic": ("Rank IC", ".4f"),
    "rank_ic_se": ("±", ".4f"),
    "ic": ("IC", ".4f"),
    "annual_excess": ("Annual excess", ".1%"),
    "annual_excess_se": ("±", ".1%"),
    "information_ratio": ("IR", ".2f"),
    "max_drawdown": ("Drawdown", ".1%"),
    "share": ("Scores used", ".0%"),
}
CORRELATIONS = {
    "score_correlation": "Rank correlation of scores",
    "excess_correlation": "Correlation of excess returns",
}
PAIRS_SHOWN = 30
REMEDIES = {
    "Label": "All are judged here by one tradable label.",
    "Period": "Only the days that they share are compared, and all accounts open on the first of them.",
    "Stocks": "IC is on the stocks that they share, but each portfolio picks from its own.",
    "Strategy": "Each keeps its own, so excess returns differ by more than the signals.",
    "Costs": "Each pays its own, so excess returns differ by more than the signals.",
    "Benchmark": "Each keeps its own, so excess returns are not comparable.",
}


@dataclass(frozen=True)
class Comparison:
    """Runs go by "#1", "#2" and so on, since several often have one name.

    Attributes:
        tables: As from ``analysis.compare``, with each run's ``name``.
        setups: A row for each run; a column of text for each of ``REMEDIES``.
        horizon: The days of the return by which all are judged: the shortest of their labels'.
        leaks: A warning for each run whose fit has seen some of the shared days.
    """

    provider: Provider
    tables: Tables
    setups: pd.DataFrame
    horizon: int
    leaks: Sequence[str]

    @classmethod
    def of(cls, runs: Sequence[Run], provider: Provider) -> "Comparison":
        keyed = {f"#{position}": run for position, run in enumerate(runs, start=1)}
        signals = {key: Signal.of(run.predictions, provider) for key, run in keyed.items()}
        setups, horizons = {}, []
        for key, run in keyed.items():
            settings, signal = run.settings or Settings(), signals[key]
            label = Factor.of(signal, provider, run.options, run.label).label
            horizons.append(label.horizon)
            setups[key] = {
                "Label": label.span,
                "Period": f"{signal.days[0]:%Y-%m-%d} to {signal.days[-1]:%Y-%m-%d}",
                "Stocks": f"about {round(signal.rows.sum(axis=1).max(), -1):,} a day",
                "Strategy": strategy_text(settings),
                "Costs": settings.costs.in_words,
                "Benchmark": benchmark_name(settings),
            }
        tables = compare(signals, provider, FactorOptions(horizon=min(horizons)), _excess(keyed, signals, provider))
        first, last = tables["daily_rank_ic"].index[[0, -1]]
        leaks = [f"{key}: {leak}" for key, run in keyed.items() if (leak := run.in_sample(first, last))]
        figures = tables["runs"].rename(columns=lambda name: name.replace("annual_return", "annual_excess"))
        tables["runs"] = figures.assign(name=[run.name for run in runs], origin=[run.origin for run in runs])
        return cls(
            provider, tables, pd.DataFrame.from_dict(setups, orient="index").rename_axis("run"), min(horizons), leaks
        )

    @property
    def verdict(self) -> str:
        return " ".join(self._lead(measure) for measure in ("rank_ic", "annual_excess"))

    @property
    def warnings(self) -> list[str]:
        return [*self.leaks] + [
            f"The runs differ in {part.lower()}: {'; '.join(f'{key} {text}' for key, text in texts.items())}. "
            + REMEDIES[str(part)]
            for part, texts in self.setups.items()
            if texts.nunique() > 1
        ]

    def _lead(self, measure: str) -> str:
        """Whether the best run's lead over the next is more than noise."""
        (name, spec), pairs = MEASURES[measure], self.tables["differences"]
        best, second = self.tables["runs"][measure].sort_values(ascending=False, kind="stable").index[:2]
        theirs = pairs[["first", "second"]].isin([best, second]).all(axis=1)
        pair = pairs[theirs & (pairs["measure"] == measure)].iloc[0]
        if pd.isna(pair["p"]):
            return f"{name}: too few shared days to judge."
        if pair["difference"] == 0:
            return f"{name}: {best} and {second} are level."
        return (
            f"{name}: {best} leads {second} by {number(abs(pair['difference']), spec)} +/- {number(pair['se'], spec)}, "
            f"which is {'more than' if pair['more_than_noise'] else 'within the'} noise."
        )


def _excess(runs: Mapping[str, Run], signals: Mapping[str, Signal], provider: Provider) -> dict[str, pd.Series]:
    """Daily excess returns from one start. An account that opened earlier would be spared the days spent in cash."""
    settings = {key: run.settings or Settings() for key, run in runs.items()}
    periods = {key: trading_days(provider, signals[key], own.start, own.end) for key, own in settings.items()}
    start, end = max(days[0] for days in periods.values()), min(days[-1] for days in periods.values())
    if start >= end:
        spans = "; ".join(f"{key} from {days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}" for key, days in periods.items())
        raise DataError(f"The runs trade on different days ({spans}). Compare runs of one period.")
    latest_first_score = max(signal.days[0] for signal in signals.values())
    excess = {}
    for key, own in settings.items():
        simulator = Simulator(provider, signals[key].since(latest_first_score), start, end, own.benchmark)
        excess[key] = simulator.run(own.strategy, own.costs, own.protocol, own.account).excess
    return excess


def comparison_page(comparison: Comparison) -> Page:
    tables, setups, provider = comparison.tables, comparison.setups, comparison.provider
    days = tables["daily_rank_ic"].index
    facts = {
        "Data": data_text(provider),
        "Shared days": f"{days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}",
        "Judged by": f"The {comparison.horizon}-day return from the next close",
        "Excess": "After costs, under Qlib's protocol",
    }
    facts |= {str(part): texts.iloc[0] for part, texts in setups.items() if texts.nunique() == 1}
    facts |= {str(key): f"{run['name']}, {run['origin']}" for key, run in tables["runs"].iterrows()}
    return Page(
        kind="Comparison",
        title=f"{len(setups)} runs side by side",
        subtitle="",
        simulated=provider.simulated,
        verdict=comparison.verdict.replace("+/-", "±"),
        warnings=comparison.warnings,
        headlines=[],
        front=[
            _runs(comparison),
            _curves("excess", "Cumulative excess return after costs", tables["daily_excess"], True, charts.FRONT),
        ],
        facts=facts,
        sections=[Section("Differences", list(_differences(tables))), Section("Likeness", list(_likeness(tables)))],
        data={name: tables[name] for name in ("daily_excess", "daily_rank_ic")} | {"setups": setups},
    )


def comparison_summary(comparison: Comparison, place: str) -> str:
    """For the terminal. ``place`` is where the page is."""
    tables = comparison.tables
    lines = [_runs(comparison).text, comparison.verdict]
    for name, title in CORRELATIONS.items():
        others = (f"{key} {number(value, '.2f')}" for key, value in tables[name].iloc[0, 1:].items())
        lines.append(f"{title}, with #1: {', '.join(others)}")
    return terminal(comparison.provider, lines, comparison.warnings, [f"Report: {place}"])


def _runs(comparison: Comparison) -> Table:
    return Table("runs", "The runs, on the days that they share", comparison.tables["runs"], COLUMNS)


def _curves(name: str, title: str, daily: pd.DataFrame, percent: bool, size: tuple[float, float]) -> Chart:
    most = len(charts.COLOURS)
    note = f"The first {most} runs." if daily.shape[1] > most else ""
    return Chart(name, title, charts.lines(daily.iloc[:, :most].fillna(0).cumsum(), percent, size=size), note)


def _differences(tables: Tables) -> Iterator[Chart | Table]:
    yield _curves("rank_ic", "Running sum of daily Rank IC", tables["daily_rank_ic"], False, charts.SIZE)
    note = (
        f"Paired by day; p is corrected for the number of pairs, and must be under {SIGNIFICANCE}. "
        "The noise is the market's: another seed would add its own."
    )
    for measure, pairs in tables["differences"].groupby("measure", sort=False):
        name, spec = MEASURES[str(measure)]
        pairs = pairs.set_index((pairs["first"] + " minus " + pairs["second"]).rename("pair"))
        pairs["more_than_noise"] = pairs["more_than_noise"].map({True: "yes", False: "no"})
        columns = {"difference": ("Difference", spec), "se": ("±", spec), "p": ("p", ".3f")}
        columns["more_than_noise"] = ("More than noise", "")
        yield Table(f"differences_{measure}", name, pairs, columns, note, limit=PAIRS_SHOWN)
        note = ""


def _likeness(tables: Tables) -> Iterator[Table]:
    for name, title in CORRELATIONS.items():
        yield Table(name, title, tables[name], {key: (key, ".2f") for key in tables[name]})
