"""A hypergraph model's prototypes, read as factors."""

import pandas as pd

from qlib_ext.report.page import Table

STOCKS_NAMED, INDUSTRIES_NAMED, PROTOTYPES_SHOWN = 5, 3, 12
MIN_INDUSTRY_SIZE = 3  # the mean of fewer stocks says more about them than about their industry


def prototypes_table(exposures: pd.DataFrame, industries: pd.Series) -> Table:
    """From exposures by stock and prototype: a row for each prototype, first those that tell stocks apart most."""
    members = exposures.groupby(industries.reindex(exposures.index.str.upper()).to_numpy(), observed=True)
    by_industry = members.mean()[members.size() >= MIN_INDUSTRY_SIZE]
    table = pd.DataFrame(
        {
            "mean": exposures.mean(),
            "spread": exposures.std(),
            "stocks": _highest(exposures, STOCKS_NAMED),
            "industries": _highest(by_industry, INDUSTRIES_NAMED),
        }
    )
    columns = {"mean": ("Mean exposure", ".2f"), "spread": ("Spread", ".2f"), "stocks": ("Most exposed stocks", "")}
    columns |= {"industries": ("Most exposed industries", "")} if len(by_industry) else {}
    note = "Exposures run from 0 to 1, and are those of the last day. The spread is their standard deviation."
    table = table.sort_values("spread", ascending=False).rename_axis("prototype")
    return Table("prototypes", "The prototypes as factors", table, columns, note, limit=PROTOTYPES_SHOWN, wide=True)


def _highest(exposures: pd.DataFrame, count: int) -> dict[str, str]:
    return {
        prototype: ", ".join(f"{name} ({value:.2f})" for name, value in column.nlargest(count).items())
        for prototype, column in exposures.items()
    }
