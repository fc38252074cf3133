"""Commands on side data."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from qlib_ext.data.kinds import KINDS
from qlib_ext.errors import ConfigError, DataError

app = typer.Typer()

KindArgument = Annotated[str, typer.Argument(help=f"One of: {', '.join(KINDS)}.")]
ProviderOption = Annotated[
    Path | None,
    typer.Option(
        exists=True,
        file_okay=False,
        help="The Qlib data folder whose side/ is the store, unless QLIB_EXT_SIDE_URI is set. Default: Qlib's own.",
    ),
]


@app.command("import")
def import_files(
    kind: KindArgument,
    files: Annotated[list[Path], typer.Argument(help="CSV (also gzipped), xls, xlsx, Parquet, or HIST's two .npy.")],
    as_of: Annotated[str | None, typer.Option(metavar="DAY", help="When an undated snapshot was exported.")] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="ROLE=HEADER", help="Name a column that is not recognised.")
    ] = None,
    value: Annotated[
        list[str] | None, typer.Option("--set", metavar="ROLE=VALUE", help="One value for every row: fund=161810.")
    ] = None,
    source: Annotated[str | None, typer.Option(help="A name for this industry scheme or source of concepts.")] = None,
    unit: Annotated[str | None, typer.Option(help="Weights: percent or fraction. Shares: shares, wan or yi.")] = None,
    pad_codes: Annotated[
        bool, typer.Option("--pad-codes", help="Holdings: short codes are Shenzhen's, not Hong Kong's.")
    ] = False,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="First drop the stored rows of this source, or of this kind if it has none."),
    ] = False,
    provider: ProviderOption = None,
) -> None:
    """Add vendors' exports to the side store, each row from the day it became known."""
    from qlib_ext.importers import import_data

    summary = import_data(
        kind,
        *files,
        as_of=as_of,
        columns=_pairs("--column", column),
        values=_pairs("--set", value),
        source=source,
        unit=unit,
        pad_codes=pad_codes,
        replace=replace,
        provider=provider,
    )
    typer.echo(str(summary))


@app.command()
def show(
    kind: KindArgument,
    date: Annotated[str, typer.Option(metavar="DAY", help="Any day; it need not be a trading day.")],
    source: Annotated[str | None, typer.Option(help="Only this industry scheme or source of concepts.")] = None,
    provider: ProviderOption = None,
) -> None:
    """Print, as CSV, what was known on a day."""
    import pandas as pd

    from qlib_ext.data.csv import to_csv
    from qlib_ext.data.side import SideStore
    from qlib_ext.importers.options import parse_day

    store, day = SideStore(provider), parse_day(date)

    def known(source: str | None) -> pd.DataFrame:
        if (timeline := store.timeline(kind, source)) is None:
            raise DataError(f'No {kind} in {store.folder}. Run "qlib-ext data import {kind} FILE".')
        return timeline.as_of(day)

    sources = [source] if source else store.sources(kind)
    rows = pd.concat(map(known, sources)) if sources else known(None)
    if kind == "industry" and rows["source"].nunique() > 1:
        typer.echo(f"On this day, models and reports use the scheme {known(None)['source'].iloc[0]}.", err=True)
    counts = {name: "Int64" for name in rows if name.endswith("_shares")}
    rows = rows.round(dict.fromkeys(counts, 0)).astype(counts)
    order = [name for name in ("source", "fund", "index", "stock", "concept", "known") if name in rows]
    sys.stdout.write(to_csv(rows.sort_values(order)))


@app.command()
def neighbours(
    stock: Annotated[str, typer.Argument(help="Such as SH600036 or 600036.SH.")],
    date: Annotated[str | None, typer.Option(metavar="DAY", help="By default, after the newest filing.")] = None,
    count: Annotated[int, typer.Option(min=1, help="How many to print.")] = 10,
    provider: ProviderOption = None,
) -> None:
    """Print, as CSV, the stocks that are held by the same kind of funds as this one."""
    from qlib_ext.data.csv import to_csv
    from qlib_ext.data.embedding import Holdings
    from qlib_ext.data.side import SideStore
    from qlib_ext.importers.codes import OTHER, stock_code
    from qlib_ext.importers.options import parse_day

    holdings = Holdings(SideStore(provider))
    embedding = holdings.embedding(holdings.refit_days[-1] if date is None else parse_day(date))
    closest = embedding.neighbours((stock_code(stock) or stock).removeprefix(OTHER), count)
    sys.stdout.write(to_csv(closest.astype(float).round(4).reset_index()))


def _pairs(option: str, given: list[str] | None) -> dict[str, str]:
    for pair in given or []:
        if not all(pair.partition("=")):
            raise ConfigError(f'{option} takes a role, "=" and a text; found "{pair}".')
    return dict(pair.split("=", 1) for pair in given or [])
