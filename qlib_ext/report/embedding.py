"""The report's section on embeddings: where the industries lie, and which of them the market favoured when.

Figures name a group by its number; the table beside them has the user's own names.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qlib_ext.data.concepts import spherical_clusters
from qlib_ext.report import charts
from qlib_ext.report.findings import Findings
from qlib_ext.report.page import Chart, Table

NEIGHBOURS = 10
GROUPS_SHOWN = 14
MAX_POINTS = 500
STOCKS_AT_A_TIME = 64  # all pairs at once would take memory with the square of the market
SMOOTHING_DAYS = 10
MAP_SIZE = (6.0, 4.4)


def embedding_blocks(findings: Findings) -> Iterator[Chart | Table]:
    explanation = findings.run.explanation
    if len(vectors := explanation.get("embeddings", pd.DataFrame())) <= NEIGHBOURS:
        return
    groups, kind = vectors.index.str.upper().map(findings.industries).to_series(vectors.index), "industry"
    if groups.count() <= NEIGHBOURS:
        clusters = pd.Series(spherical_clusters(vectors.to_numpy(), vectors.to_numpy()), vectors.index)
        groups, kind = clusters.map(clusters.groupby(clusters).idxmin().map("Like {}".format)), "cluster"
    vectors, groups = vectors[groups.notna()], groups.dropna()
    shares = neighbour_shares(vectors.to_numpy(), groups)
    table = shares.groupby(groups).mean().assign(stocks=groups.value_counts())
    table = table.sort_values("stocks", ascending=False, kind="stable").rename_axis("name").reset_index()
    table.index = pd.RangeIndex(1, len(table) + 1, name="number")
    numbers = groups.map({name: number for number, name in table["name"].items()})

    note = "t-SNE of the last day's vectors: stocks lie close if the same funds hold them. The table has the names."
    step = -(-len(vectors) // MAX_POINTS)
    yield Chart("embedding_map", f"The embeddings by {kind}", _map(_layout(vectors[::step]), numbers[::step]), note)

    match = explanation["market_state"] @ vectors.groupby(numbers).mean().iloc[:GROUPS_SHOWN].T
    match = match[explanation["market_state"].any(axis=1)].rolling(SMOOTHING_DAYS, min_periods=1).mean()
    note = (
        f"The match of each day's best-returning stocks with the {kind}'s mean vector, over {SMOOTHING_DAYS} days. "
        "Blue is above its mean for the period, and red below."
    )
    yield Chart("market_preference", "What the market favoured", _preference(match - match.mean(), kind), note)

    columns = {"name": (kind.capitalize(), ""), "stocks": ("Stocks", ".0f")}
    columns |= {"same": ("Neighbours within it", ".0%"), "chance": ("By chance", ".0%")}
    same, chance = shares.mean()
    note = f"Of a stock's {NEIGHBOURS} nearest scored stocks, {same:.0%} share its {kind}; by chance, {chance:.0%}."
    if kind == "cluster":
        note = "No industries are imported for these stocks, so the groups are clusters of the embeddings themselves."
    yield Table("embedding_groups", "The numbered groups", table, columns, note, limit=GROUPS_SHOWN)


def neighbour_shares(vectors: np.ndarray, groups: pd.Series) -> pd.DataFrame:
    """For each unit vector, the share of its nearest others in the ``same`` group, and that share by ``chance``."""
    codes, nearest = pd.factorize(groups)[0], np.empty((len(vectors), NEIGHBOURS), np.intp)
    for first in range(0, len(vectors), STOCKS_AT_A_TIME):
        stocks = slice(first, first + STOCKS_AT_A_TIME)
        similarity = vectors[stocks] @ vectors.T
        np.fill_diagonal(similarity[:, stocks], -np.inf)
        nearest[stocks] = similarity.argpartition(-NEIGHBOURS, axis=1)[:, -NEIGHBOURS:]
    same, chance = (codes[nearest] == codes[:, None]).mean(axis=1), (np.bincount(codes)[codes] - 1) / (len(codes) - 1)
    return pd.DataFrame({"same": same, "chance": chance}, groups.index)


def _layout(vectors: pd.DataFrame) -> np.ndarray:
    from sklearn.manifold import TSNE  # slow to import, and no other model's report needs it

    layout = TSNE(perplexity=min(20, len(vectors) / 3), max_iter=400, metric="cosine", init="random", random_state=0)
    return layout.fit_transform(np.pad(vectors, ((0, 0), (0, 1))))  # it refuses a single column


@charts.styled
def _map(points: np.ndarray, numbers: pd.Series) -> Figure:
    figure = Figure(figsize=MAP_SIZE)
    axes = figure.add_axes((0.01, 0.01, 0.86, 0.9))
    axes.plot(*points[numbers > GROUPS_SHOWN].T, "o", ms=2.5, color="#d3d7de", label="Other")
    colours = charts.COLOURS[:-1]
    for number in np.unique(numbers[numbers <= GROUPS_SHOWN]):
        shape, colour = divmod(number - 1, len(colours))
        axes.plot(*points[numbers == number].T, "o^"[shape], ms=4, color=colours[colour], label=str(number))
    axes.margins(0.04)
    axes.set_axis_off()
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


@charts.styled
def _preference(match: pd.DataFrame, kind: str) -> Figure:
    figure = Figure(figsize=MAP_SIZE)
    axes = figure.add_axes((0.08, 0.07, 0.89, 0.84))
    reach = np.quantile(match.abs(), 0.98) or 1
    axes.imshow(match.T, cmap=charts.DIVERGING, vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest")
    ticks = np.unique(np.linspace(0, len(match) - 1, 11).astype(int)[1::2])
    axes.set_xticks(ticks, match.index[ticks].strftime("%Y-%m-%d"))
    axes.set_yticks(range(match.shape[1]), match.columns.astype(str))
    axes.set_ylabel(kind.capitalize())
    axes.grid(False)
    return figure
