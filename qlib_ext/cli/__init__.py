"""The ``qlib-ext`` command. Commands import what they need when they run, so that each starts quickly."""

import logging
import sys

import typer

from qlib_ext.cli import daily, providers, research, runs, side, workflows
from qlib_ext.errors import QlibExtError

data = typer.Typer(help="Get, simulate, check and extend market data.", no_args_is_help=True)
data.add_typer(providers.app)
data.add_typer(side.app)

app = typer.Typer(help="Data and reports for qlib_ext.", no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(data, name="data")
app.add_typer(workflows.app)
app.add_typer(runs.app)
app.add_typer(daily.app)
app.add_typer(research.app)


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("qlib_ext").setLevel(logging.INFO)
    try:
        app()
    except (QlibExtError, OSError) as error:
        sys.exit(f"Error: {error}")
