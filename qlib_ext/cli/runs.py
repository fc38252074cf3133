"""Commands that show runs and files of predictions."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qlib_ext.errors import ConfigError, DataError
from qlib_ext.host.collector import uncollected

if TYPE_CHECKING:
    from qlib.workflow.recorder import MLflowRecorder

    from qlib_ext.data.provider import Provider
    from qlib_ext.report.run import Run

app = typer.Typer()

SOURCE = "A run's id, the start of its id, or its name; or a file of predictions."
Store = Annotated[Path, typer.Option(help="The folder where qrun ran, or its mlflow.db or mlruns.")]
Data = Annotated[
    Path | None,
    typer.Option(help="Market data. Default: the run's, else QLIB_PROVIDER_URI, else ~/.qlib/qlib_data/cn_data."),
]
Benchmark = Annotated[str | None, typer.Option(help="The index to beat. Default: the run's, else SH000300.")]
Horizon = Annotated[int | None, typer.Option(help="Judge by the return of this many days. Default: the run's, else 1.")]
Topk = Annotated[int | None, typer.Option(help="How many stocks to hold. Default: the run's, else 50.")]
NDrop = Annotated[int | None, typer.Option(help="How many to swap each day. Default: the run's, else 5.")]


@app.command()
def ui(store: Store = Path(), port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Browse runs and their reports in MLflow, from this machine only."""
    from qlib_ext.host.ui import serve

    serve(store, port)


@app.command()
def report(
    source: Annotated[str | None, typer.Argument(help=f"{SOURCE} Default: the newest run.")] = None,
    out: Annotated[Path | None, typer.Option(help="A folder. Default: the run's artifacts, or FILE_report.")] = None,
    store: Store = Path(),
    provider: Data = None,
    benchmark: Benchmark = None,
    horizon: Horizon = None,
    topk: Topk = None,
    n_drop: NDrop = None,
) -> None:
    """Make the report of a run or of a file of predictions."""
    with uncollected():
        run, recorder = _load(source, store)
        from qlib_ext.report import compose, page, verdict
        from qlib_ext.report.findings import Findings
        from qlib_ext.report.run import Choices

    findings = Findings.of(Choices(benchmark, horizon, topk, n_drop).apply(run), _provider([run], provider))
    if out is None and recorder is not None:
        from qlib_ext.records.report import ReportRecord

        place = ReportRecord(recorder).publish(findings)
    else:
        place = str(page.write(compose.report_page(findings), out or Path(f"{run.name.partition('.')[0]}_report")))
    typer.echo(verdict.summary(findings, place))


@app.command()
def compare(
    sources: Annotated[list[str], typer.Argument(help=f"Two or more. {SOURCE}")],
    out: Annotated[Path, typer.Option(help="A folder.")] = Path("comparison"),
    store: Store = Path(),
    provider: Data = None,
    benchmark: Benchmark = None,
    horizon: Horizon = None,
    topk: Topk = None,
    n_drop: NDrop = None,
) -> None:
    """Set runs or files of predictions side by side, and say whether they differ by more than noise."""
    with uncollected():
        from qlib_ext.analysis.compare import MAX_RUNS
        from qlib_ext.report.comparison import Comparison, comparison_page, comparison_summary
        from qlib_ext.report.page import write
        from qlib_ext.report.run import Choices

        if not 2 <= len(sources) <= MAX_RUNS:
            raise ConfigError(f"Give from 2 to {MAX_RUNS} runs or files to compare, not {len(sources)}.")
        choices = Choices(benchmark, horizon, topk, n_drop)
        runs = [choices.apply(_load(source, store)[0]) for source in sources]
    comparison = Comparison.of(runs, _provider(runs, provider))
    typer.echo(comparison_summary(comparison, str(write(comparison_page(comparison), out))))


def _load(source: str | None, store: Path) -> tuple["Run", "MLflowRecorder | None"]:
    """A file needs neither Qlib nor MLflow, which are slow to import."""
    if source is not None and (path := Path(source).expanduser()).is_file():
        from qlib_ext.importers.predictions import read_predictions
        from qlib_ext.report.run import Run

        return Run(path.name, read_predictions(path), origin=str(path.resolve())), None

    from qlib_ext.host.runs import find_run

    try:
        recorder = find_run(store, source)
    except DataError as error:
        raise error if source is None else DataError(f'"{source}" is not a file. {error}') from None
    from qlib_ext.records.report_run import read_run

    return read_run(recorder), recorder


def _provider(runs: list["Run"], chosen: Path | None) -> "Provider":
    from qlib_ext.data.provider import Provider

    roots = {Path(run.tags["provider"]).expanduser().resolve() for run in runs if "provider" in run.tags}
    if chosen is None and (len(roots) > 1 or not all(root.is_dir() for root in roots)):
        found = "different data" if len(roots) > 1 else "data that is no longer there"
        raise ConfigError(f"Made on {found}: {', '.join(sorted(map(str, roots)))}. Name the data with --provider.")
    provider = Provider(chosen.expanduser().resolve() if chosen else next(iter(roots), None))
    for run in runs:
        if run.tags.get("simulated") == "true" and not provider.simulated:
            raise ConfigError(f"{run.name} ran on a simulated market, but {provider.root} is real. Change --provider.")
    return provider
