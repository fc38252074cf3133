"""Commands for the days on which money is at stake: picks and orders, and the proof that a workflow does not leak."""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qlib_ext.cli.runs import NDrop, Store, Topk
from qlib_ext.errors import ConfigError
from qlib_ext.host.collector import uncollected
from qlib_ext.host.quiet import quieten_libraries

if TYPE_CHECKING:
    from qlib_ext.experiments.orders import Orders
    from qlib_ext.portfolio.options import TopK

app = typer.Typer()

RUN = "A run's id, the start of its id, or its name. Default: the newest finished run that has a model."


@app.command()
def predict(
    run: Annotated[str | None, typer.Argument(help=RUN)] = None,
    date: Annotated[str | None, typer.Option(help="The day to score. Default: the last of the data.")] = None,
    top: Annotated[int | None, typer.Option(min=1, help="How many picks to print. Default: --topk.")] = None,
    holdings: Annotated[Path | None, typer.Option(help="A file of the stocks and shares that you hold.")] = None,
    cash: Annotated[float | None, typer.Option(min=0, help="The yuan that you can spend. Asks for orders.")] = None,
    orders: Annotated[Path | None, typer.Option(help="The file to write orders to. Default: orders_DAY.csv.")] = None,
    topk: Topk = None,
    n_drop: NDrop = None,
    store: Store = Path(),
    provider: Annotated[Path | None, typer.Option(help="Market data. Default: as for the run's workflow.")] = None,
) -> None:
    """Print a day's best stocks as CSV and, given --cash, write the next day's orders."""
    if cash is None and (holdings or orders):
        raise ConfigError("Orders need --cash: the yuan that you can spend, which may be 0.")
    if holdings and orders and orders.expanduser().resolve() == holdings.expanduser().resolve():
        raise ConfigError(f"The orders would overwrite your holdings in {holdings}. Change --orders.")
    with uncollected(), redirect_stdout(sys.stderr):
        import pandas as pd

        from qlib_ext.data.csv import to_csv
        from qlib_ext.experiments import predict as scoring
        from qlib_ext.files import atomic
        from qlib_ext.importers.options import parse_day
        from qlib_ext.importers.positions import read_positions
        from qlib_ext.portfolio.settings import Settings

        held = read_positions(holdings) if holdings else pd.DataFrame(columns=["shares", "days_held"], dtype=float)
        picks = scoring.predict(store, run, None if date is None else parse_day(date), provider)
        print(*picks.ages(pd.Timestamp.now()), sep="\n")
        settings = picks.run.settings or Settings()
        settings = replace(settings, strategy=_chosen(settings.strategy, topk, n_drop))
        if cash is not None:
            from qlib_ext.experiments.orders import plan_orders

            planned = plan_orders(picks.provider, picks.day, picks.scores.index, held, cash, settings)
            path = (orders or Path(f"orders_{picks.day:%Y-%m-%d}.csv")).expanduser()
            with atomic(path) as partial:
                partial.write_text(to_csv(planned.table), encoding="utf-8")
            strategy = settings.strategy
            origin = "" if picks.run.settings else " (the run had no TopK backtest)"
            print(f"TopK with topk {strategy.topk} and n_drop {strategy.n_drop}{origin}, from {len(held)} holdings:")
            print(*_summary(planned, path), sep="\n")
    typer.echo(to_csv(picks.table(top or settings.strategy.topk)), nl=False)


@app.command()
def audit(
    workflow: Annotated[Path, typer.Argument(help="A YAML file that qrun can run.")],
    stocks: Annotated[int, typer.Option(min=8, max=2000, help="How many of the workflow's stocks to run it on.")] = 16,
) -> None:
    """Prove that a workflow does not see the future, or exit with an error and say why it does."""
    with uncollected():
        quieten_libraries()
        from qlib_ext.experiments import audit as auditing
        from qlib_ext.experiments.workflow import load_workflow

    checks = auditing.audit(load_workflow(workflow), stocks)
    for check in checks:
        typer.echo(f"{'ok' if check.passed else 'FAIL':<5}{check.name:<10} {check.finding}")
    if failed := [check.name for check in checks if not check.passed]:
        raise ConfigError(f"{workflow} fails the audit: {', '.join(failed)}.")
    typer.echo(f"{workflow} passes the audit.")


def _chosen(strategy: "TopK", topk: int | None, n_drop: int | None) -> "TopK":
    strategy = strategy if topk is None else replace(strategy, topk=topk)
    return strategy if n_drop is None else replace(strategy, n_drop=n_drop)


def _summary(orders: "Orders", path: Path) -> list[str]:
    sides = {side: orders.table["value"][orders.table["side"] == side] for side in ("sell", "buy")}
    trades = " and ".join(f"{side} {len(values)} for {values.sum():,.0f} yuan" for side, values in sides.items())
    return [
        f"  {trades} at the last closes, which leaves {orders.cash:,.0f} yuan. The orders are in {path}.",
        *(f"  No order for {', '.join(stocks)}: {cause}." for cause, stocks in orders.left_out.items()),
    ]
