"""A sweep's settings, ranked on validation days: the numbers, and their page."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from qlib_ext.analysis.significance import mean_test
from qlib_ext.data.provider import Provider
from qlib_ext.report import charts
from qlib_ext.report.page import Chart, Page, Section, Table, number
from qlib_ext.report.wording import data_text, terminal

RANKING = {
    "setting": ("Setting", ""),
    "seeds": ("Seeds", ".0f"),
    "valid_rank_ic": ("Valid Rank IC", ".4f"),
    "spread": ("Spread of seeds", ".4f"),
    "behind": ("Behind #1", ".4f"),
    "behind_se": ("±", ".4f"),
}
RUNS = {
    "name": ("Name", ""),
    "valid_rank_ic": ("Valid Rank IC", ".4f"),
    "test_rank_ic": ("Test Rank IC", ".4f"),
    "test_excess": ("Test excess", ".1%"),
    "test_ir": ("Test IR", ".2f"),
}
SHOWN = 20
CLEAR_LEAD = 2  # standard errors


@dataclass(frozen=True)
class Ranking:
    """The finished runs of a sweep.

    Attributes:
        runs: By id: the ``name``, the ``setting`` and any of the test figures of ``RUNS``.
        daily: The Rank IC of each run, a column each, on the validation days.
        horizon: The days of the return by which all are judged.
        notes: What the reader must know, such as which tasks failed.
    """

    name: str
    provider: Provider
    runs: pd.DataFrame
    daily: pd.DataFrame
    horizon: int
    notes: list[str]

    @cached_property
    def curves(self) -> pd.DataFrame:
        """Each setting's daily Rank IC, as the mean of its seeds, best setting first. No ranking counts as 0."""
        scored = self.daily.dropna(how="all").fillna(0)
        means = scored.T.groupby(self.runs["setting"], sort=False).mean().T
        return means[means.mean().sort_values(ascending=False, kind="stable").index]

    @cached_property
    def scores(self) -> pd.Series:
        """Each run's mean validation Rank IC."""
        return self.daily.loc[self.curves.index].fillna(0).mean()

    @cached_property
    def settings(self) -> pd.DataFrame:
        """The columns of ``RANKING``. An error holds the noise of the market, paired by day, and of the seeds."""
        seeds = self.scores.groupby(self.runs["setting"]).agg(["size", "mean", "std"]).loc[self.curves.columns]
        luck = (seeds["std"] ** 2 / seeds["size"]).fillna(0).to_numpy()
        best = self.curves.iloc[:, 0]
        gaps = pd.DataFrame([mean_test(best - self.curves[setting], self.horizon) for setting in self.curves])
        table = seeds.set_axis(["seeds", "valid_rank_ic", "spread"], axis=1).rename_axis("setting").reset_index()
        table = table.assign(behind=gaps["mean"], behind_se=np.sqrt(gaps["se"] ** 2 + luck + luck[0]))
        table.loc[0, ["behind", "behind_se"]] = np.nan
        return table.set_index(pd.Index([f"#{rank + 1}" for rank in table.index], name="rank"))

    @property
    def best_run(self) -> str:
        """The first seed of the best setting: the luckiest seed would flatter it."""
        return self.runs.index[self.runs["setting"] == self.settings["setting"].iloc[0]][0]

    @property
    def verdict(self) -> str:
        best, *rest = (row for _, row in self.settings.head(2).iterrows())
        text = f"Best on validation: {best['setting']}, with a Rank IC of {number(best['valid_rank_ic'], '.4f')}."
        for second in rest:
            gap, error = second["behind"], second["behind_se"]
            size = "more than" if gap > CLEAR_LEAD * error else "within the"
            text += f" It leads the next by {number(gap, '.4f')} +/- {number(error, '.4f')}, which is {size} noise."
        return text

    @property
    def warnings(self) -> list[str]:
        twins = self.runs["name"][self.daily.T.duplicated(keep=False)]
        same = f"Some runs have the very same scores, so the model may ignore what differs: {'; '.join(twins[:4])}."
        return [*self.notes, *[same] * (len(twins) > 0)]


def sweep_page(ranking: Ranking) -> Page:
    days, curves = ranking.curves.index, ranking.curves.set_axis(ranking.settings.index, axis=1)
    runs = ranking.runs.assign(valid_rank_ic=ranking.scores).sort_values("valid_rank_ic", ascending=False)
    note = "The test figures are here to be read after the choice. A setting chosen by them has no test left."
    running = charts.lines(curves.iloc[:, : len(charts.COLOURS)].cumsum(), size=charts.FRONT)
    return Page(
        kind="Sweep",
        title=ranking.name,
        subtitle=f"{len(runs)} runs of {len(ranking.settings)} settings",
        simulated=ranking.provider.simulated,
        verdict=ranking.verdict.replace("+/-", "±"),
        warnings=ranking.warnings,
        headlines=[],
        front=[_settings(ranking), Chart("valid_rank_ic", "Running sum of daily Rank IC on validation", running)],
        facts={
            "Data": data_text(ranking.provider),
            "Validation days": f"{days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}",
            "Judged by": f"The {ranking.horizon}-day return from the next close",
        },
        sections=[
            Section(
                "Runs",
                [Table("runs", "Each run", runs, {key: RUNS[key] for key in RUNS if key in runs}, note, wide=True)],
            )
        ],
        data={"daily_rank_ic": curves},
    )


def sweep_summary(ranking: Ranking, place: str) -> str:
    """For the terminal. ``place`` is where the page is."""
    lines = [_settings(ranking).text, ranking.verdict]
    return terminal(ranking.provider, lines, ranking.warnings, [f"Report: {place}"])


def _settings(ranking: Ranking) -> Table:
    return Table("settings", "Settings, by their seeds' mean on validation", ranking.settings, RANKING, limit=SHOWN)
