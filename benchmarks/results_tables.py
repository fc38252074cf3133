"""The figures that the results page's template asks for, from the runs that have finished."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import decay
import numpy as np
import overlap
import pandas as pd
from results_runs import Row, Run, kept

from qlib_ext.analysis.performance import standard_error
from qlib_ext.experiments.task import DATASET, MODEL
from qlib_ext.report.published import ROWS

NOT_RUN = "not run"
# Each figure's metric and format.
FIGURES = {
    "valid_rank_ic": ("valid_rank_ic", ".4f"),
    "rank_ic": ("Rank IC", ".4f"),
    "rank_icir": ("Rank ICIR", ".2f"),
    "ic": ("IC", ".4f"),
    "annual_excess": ("1day.excess_return_with_cost.annualized_return", ".1%"),
    "information_ratio": ("1day.excess_return_with_cost.information_ratio", ".2f"),
    "drawdown": ("1day.excess_return_with_cost.max_drawdown", ".1%"),
    "exchange_excess": ("exchange.excess.annual_return", ".1%"),
    "exchange_ratio": ("exchange.excess.information_ratio", ".2f"),
    "neutral": ("factor.neutral_rank_ic", ".3f"),
    "in_csi300": ("factor.rank_ic_csi300", ".3f"),
    "in_csi500": ("factor.rank_ic_csi500", ".3f"),
    "top_group": ("factor.excess_return", ".1%"),
    "map": ("factor.map_at_50", ".3f"),
    "mrr": ("factor.mrr_at_50", ".2f"),
}


def summary(values: Iterable[float], form: str, spread: bool = False) -> str:
    """The mean and, if wanted and there are several, the standard deviation."""
    known = pd.Series(list(values), dtype=float).dropna()
    if known.empty:
        return ""
    return f"{known.mean():{form}}" + (f" ± {known.std():{form}}" if spread and len(known) > 1 else "")


def estimate(table: pd.DataFrame, days: int = 5, form: str = ".4f") -> str:
    """The mean of ``(run, day)`` values, with a standard error that counts both. Errors may last for ``days``."""
    error = np.hypot(standard_error(table.mean(), days), np.nan_to_num(table.mean(axis=1).sem()))
    return f"{table.mean().mean():{form}} ± {error:{form.lstrip('+')}}"


def cells(runs: list[Run], figures: Iterable[str]) -> list[str]:
    """A figure whose name ends in ± has its spread."""
    metrics, found = [run.metrics for run in runs], []
    for figure in figures:
        metric, form = FIGURES[figure.removesuffix("±")]
        found.append(summary((each.get(metric, np.nan) for each in metrics), form, figure.endswith("±")))
    return found


def enhanced(index: str, runs: list[Run]) -> dict[str, pd.DataFrame]:
    from enhancement_results import measure  # the solver is slow to import

    return measure(index, [run.saved.load("pred.pkl") for run in runs], {})


def network_rank_ics(run: Run) -> list[float]:
    """Of each network of an ensemble, alone."""
    run.saved.start_qlib(None)
    model, dataset, labels = run.saved.load(MODEL), run.saved.load(DATASET), run.grid("label.pkl")
    found = []
    for weights in list(model.weights):
        model.weights = [weights]
        found.append(decay.daily(model.predict(dataset).unstack(), labels).mean())
    return found


@dataclass(frozen=True)
class Tables:
    """Its methods take rows' names, and give cells in Markdown. ``recent`` is the provider of later years."""

    rows: Mapping[str, Row]
    recent: Path

    def runs(self, name: str) -> list[Run]:
        return self.rows[name].runs()

    def line(self, name: str, figures: str) -> str:
        """The number of runs, then the figures."""
        runs = self.runs(name)
        return " | ".join([str(len(runs) or NOT_RUN), *cells(runs, figures.split())])

    def published(self, name: str, figures: str) -> str:
        """A row of Qlib's table, with a blank for a figure that it lacks."""
        names = figures.replace("±", "").split()
        return " | ".join(summary([ROWS.loc[name].get(figure, np.nan)], FIGURES[figure][1]) for figure in names)

    def networks(self, name: str) -> str:
        """How many a run averages, and their hidden size."""
        options = next((run.options for run in self.runs(name)), {})
        return f"{options.get('n_seeds', 1)} × {options['hidden_size']}" if "hidden_size" in options else ""

    def alone(self, name: str) -> str:
        """The mean and spread of Rank IC over all the row's networks."""
        if not (runs := self.runs(name)):
            return NOT_RUN
        with self.rows[name].data():
            return summary([each for run in runs for each in kept(network_rank_ics, run)], ".4f", spread=True)

    def gain(self, name: str, base: str, days: int = 5) -> str:
        """The ``estimate`` of the difference in Rank IC, with runs and days paired."""
        first, second = (
            pd.DataFrame([run.saved.load("sig_analysis/ric.pkl") for run in self.runs(each)]) for each in (name, base)
        )
        return NOT_RUN if first.empty or second.empty else estimate((first - second).dropna(how="all"), days, "+.4f")

    def correlation(self, name: str) -> str:
        return summary((kept(overlap.correlation, *pair) for pair in itertools.combinations(self.runs(name), 2)), ".2f")

    def blends(self, name: str, other: str) -> str:
        """The number of pairs of runs, their correlation, then Rank IC and Rank ICIR with each share of ``other``."""
        pairs = zip(self.runs(name), self.runs(other), strict=False)
        table = pd.DataFrame([kept(overlap.blends, *pair) for pair in pairs])
        if table.empty:
            return NOT_RUN
        found = table.mean()
        shares = (
            f"{found[f'Rank IC {each:.0%}']:.3f}, {found[f'Rank ICIR {each:.0%}']:.2f}" for each in overlap.SHARES
        )
        return " | ".join([str(len(table)), f"{found['correlation']:.2f}", *shares])

    def decay(self, name: str, days: int = 5) -> str:
        """The number of runs, then ``decay.means``. That of the later years is an ``estimate``."""
        if not (self.runs(name) and self.recent.is_dir()):
            return NOT_RUN
        with self.rows[name].data():
            found = [kept(decay.rank_ics, run, self.recent) for run in self.runs(name)]
        means = pd.DataFrame(map(decay.means, found)).mean().map("{:.3f}".format)
        means["later"] = estimate(pd.DataFrame([each["later"] for each in found]), days, ".3f")
        return " | ".join([str(len(found)), *means])

    def enhancement(self, kind: str, figures: str, form: str = ".2f") -> str:
        """A cell for CSI300 and one for CSI500. ``figures`` are ``enhancement_results``' names, between commas."""
        row = self.rows["factorgcl_all"].copy(imported=True)
        if not (runs := self.runs("factorgcl_all")):
            return f"{NOT_RUN} | {NOT_RUN}"
        with row.data():
            tables = [kept(enhanced, index, runs)[kind] for index in ("CSI300", "CSI500")]
        names = figures.split(", ")
        return " | ".join(
            ", ".join(summary(table[name.removesuffix("±")], form, name.endswith("±")) for name in names)
            for table in tables
        )
