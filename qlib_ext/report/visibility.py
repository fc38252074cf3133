"""The report's section on visibility graphs: one stock's chart with its graph, and the links that drive the score."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qlib_ext.data.visibility import SERIES
from qlib_ext.report.charts import DIVERGING, GOLD, GREY, NAVY, RED, SIZE, styled
from qlib_ext.report.findings import Findings
from qlib_ext.report.page import Chart, Table

LINKS_SHOWN = 12
TALL = (SIZE[0], 4.2)
MARGINS = {"left": 0.1, "right": 0.97, "bottom": 0.11, "top": 0.86}


def visibility_blocks(findings: Findings) -> Iterator[Chart | Table]:
    explanation = findings.run.explanation
    if "links" not in explanation:
        return
    links = explanation["links"]
    if "bars" in explanation:
        bars = explanation["bars"]
        note = (
            f"{bars['stock'].iloc[0]}, the best-scored stock on {bars.index[-1]:%Y-%m-%d}, in the provider's adjusted "
            "units. A line joins two days that see each other; the last day's are gold."
        )
        yield Chart("visibility_graph", "One stock's bars and two of its six graphs", _graph(bars, links), note)
    note = (
        "Each cell is a pair of days. Blue links raise the probability of the top tercile and red ones lower it: the "
        "score's mean derivative by the link on the last day, times the link's deviation across the stocks."
    )
    weighted = weighted_links(links)
    yield Chart("link_effects", "Which links drive the score", _effects(weighted["impact"]), note)
    by_series = weighted["share"].groupby("series").sum().reindex(SERIES).to_frame()
    note = "Each series' part of the links' summed absolute impact."
    yield Table(
        "series_shares", "Which series drive the score", by_series, {"share": ("Share", ".1%")}, note, bar="share"
    )
    strongest = weighted.sort_values("share", ascending=False).reset_index(["age", "lag"])
    strongest = strongest.assign(earlier_age=strongest["age"] + strongest["lag"])
    columns = {
        "earlier_age": ("From, days ago", ".0f"),
        "age": ("To", ".0f"),
        "frequency": ("Stocks with it", ".0%"),
        "effect": ("Effect on the score", ".2%"),
    }
    yield Table("links", "The strongest links", strongest, columns, bar="effect", limit=LINKS_SHOWN)


def weighted_links(links: pd.DataFrame) -> pd.DataFrame:
    """Adds ``impact``, the effect of one deviation (a link that all stocks have ranks none), and ``share``."""
    impact = links["effect"] * np.sqrt(links["frequency"] * (1 - links["frequency"]))
    return links.drop(columns="best").assign(impact=impact, share=impact.abs() / impact.abs().sum())


@styled
def _graph(bars: pd.DataFrame, links: pd.DataFrame) -> Figure:
    figure = Figure(figsize=TALL)
    prices, volumes = figure.subplots(2, sharex=True, height_ratios=(2, 1), gridspec_kw=MARGINS | {"hspace": 0.08})
    ages = np.arange(len(bars))[::-1]
    colours = np.where(bars["close"] < bars["open"], "#2f8f83", RED).tolist()  # a rise is red in China
    prices.vlines(ages, bars["low"], bars["high"], colours, lw=0.7, alpha=0.6)
    prices.bar(ages, bars["close"] - bars["open"], 0.5, bars["open"], color=colours, alpha=0.45)
    prices.use_sticky_edges = False
    volumes.bar(ages, bars["volume"], 0.5, color=GREY, alpha=0.6)
    for axes, series in ((prices, "close"), (volumes, "volume")):
        _draw_links(axes, bars[series].to_numpy()[::-1], links.loc[series].query("best").index)
        axes.set_ylabel(series.capitalize())
    volumes.set_yticks([])
    volumes.set_xlabel("Trading days ago")
    volumes.xaxis.set_major_locator(MaxNLocator(integer=True))
    volumes.invert_xaxis()
    return figure


def _draw_links(axes: Axes, by_age: np.ndarray, linked: pd.MultiIndex) -> None:
    for age, lag in linked:
        if age + lag < len(by_age):
            ends = [age, age + lag]
            axes.plot(ends, by_age[ends], color=NAVY if age else GOLD, lw=0.5 if age else 1.1, alpha=0.8)
    axes.plot(by_age, "o", color=NAVY, ms=2)


@styled
def _effects(impact: pd.Series) -> Figure:
    figure = Figure(figsize=TALL)
    grid = figure.subplots(2, 3, sharex=True, sharey=True, gridspec_kw=MARGINS | {"hspace": 0.22, "wspace": 0.08})
    reach = impact.abs().quantile(0.995) or 1
    for axes, series in zip(grid.flat, SERIES, strict=True):
        age, lag = (impact[series].index.get_level_values(level) for level in ("age", "lag"))
        image = np.full((lag.max() + 1,) * 2, np.nan)
        image[age, age + lag] = impact[series]
        axes.imshow(image, DIVERGING, vmin=-reach, vmax=reach, origin="lower", aspect="auto", interpolation="nearest")
        axes.set_facecolor("#f1f3f6")
        axes.set_title(series.capitalize(), size=8.5, pad=3)
        axes.locator_params(integer=True, nbins=4)
        axes.grid(False)
    grid[0, 0].invert_xaxis()
    figure.supxlabel("The earlier day, in trading days ago", size=8.5)
    figure.supylabel("The later day", size=8.5)
    return figure
