"""What a model says of its own scores, in summary."""

import pandas as pd

from qlib_ext.analysis.factor import Tables


def summarise(explained: Tables) -> Tables:
    """From a model's ``explain``, what a report needs, small enough to keep with the run."""
    kept = {"module_shares": module_shares(explained["modules"])} if "modules" in explained else {}
    return kept | {name: table for name, table in explained.items() if name != "modules" and len(table)}


def module_shares(modules: pd.DataFrame) -> pd.DataFrame:
    """Each module's covariance with the score, across each day's stocks, over the score's variance. They sum to 1."""
    parts = modules.dropna().astype(float)
    parts -= parts.groupby(level="datetime").transform("mean")
    covariances = parts.mul(parts.sum(axis=1), axis=0).sum()
    return (covariances / covariances.sum()).rename_axis("module").to_frame("share")


def largest_concepts(links: pd.DataFrame, industries: pd.Series) -> pd.DataFrame:
    """A row for each hidden concept, largest first. Its stocks are its founder, then the others, closest first."""
    rows = {}
    for concept, members in links.sort_values("similarity", ascending=False).groupby("concept", observed=True):
        joined = members[members["stock"] != concept]
        stocks = pd.Series([concept, *joined["stock"]])
        counts = stocks.map(industries).value_counts()
        rows[concept] = {
            "size": len(stocks),
            "similarity": joined["similarity"].mean(),
            "industries": ", ".join(f"{name} ({count})" for name, count in counts.items()) or None,
            "stocks": " ".join(stocks),
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("founder")
    return table.sort_values(["size", "similarity"], ascending=False)
