"""Commands that make many fits, or one signal of many runs."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from qlib_ext.cli.runs import Store
from qlib_ext.errors import ConfigError
from qlib_ext.experiments.resources import OWN_CLUSTER, Resources
from qlib_ext.host.collector import uncollected
from qlib_ext.host.quiet import quieten_libraries

app = typer.Typer()

Workflow = Annotated[Path, typer.Argument(help="A file that qrun can run.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Fits at a time. Default: up to 4; on Ray, all that fit.")]
Cpus = Annotated[int | None, typer.Option(min=1, help="Threads for a fit. Default: its share of the cores; on Ray, 1.")]
Gpus = Annotated[float, typer.Option(min=0, max=1, help="A fit's share of one GPU, such as 0.25.")]
Ray = Annotated[
    str | None,
    typer.Option(metavar="[ADDRESS]", help="Use Ray: the cluster at HOST:PORT or auto, else one started for this job."),
]
Retries = Annotated[int, typer.Option(min=0, help="How often to start a fit again after its worker has died.")]


class _WithRay(TyperCommand):
    """Typer has no option whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = list(args)
        for position, (word, after) in enumerate(pairwise([*args, "-"])):
            if word == "--ray" and (after.startswith("-") or after.endswith((".yaml", ".yml"))):
                words[position] = f"--ray={OWN_CLUSTER}"
        return super().parse_args(ctx, words)


@app.command(cls=_WithRay)
def roll(
    workflow: Workflow,
    step: Annotated[str, typer.Option(help="Retrain after so many trading days, months or years: 20d, 3m, 1y.")] = "1y",
    sliding: Annotated[bool, typer.Option("--sliding/--expanding", help="Whether training keeps its length.")] = False,
    warm_start: Annotated[bool, typer.Option("--warm-start", help="Start each fit from the one before.")] = False,
    label_days: Annotated[
        int | None, typer.Option(min=0, help="How many days ahead the label reads, if the handler does not show it.")
    ] = None,
    workers: Workers = None,
    cpus: Cpus = None,
    gpus: Gpus = 0,
    ray: Ray = None,
    retries: Retries = 2,
) -> None:
    """Retrain a workflow through its test period, and judge the stitched signal."""
    config = _start(workflow)
    from qlib_ext.experiments import roll as rolling

    options = rolling.RollOptions(step, sliding, warm_start, label_days)
    run = rolling.roll(config, options, Resources(workers, cpus, gpus, ray, retries))
    typer.echo(f"The stitched signal is run {run.id[:8]} ({run.name}).")


@app.command(cls=_WithRay)
def sweep(
    workflow: Workflow,
    seeds: Annotated[list[str] | None, typer.Option(metavar="A,B", help="The model's seeds, such as 0,1,2.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=A,B", help="Values for an option of the model, or for handler.NAME."),
    ] = None,
    horizon: Annotated[
        int | None, typer.Option(min=1, help="Rank by the return of this many days. Default: the label's.")
    ] = None,
    workers: Workers = None,
    cpus: Cpus = None,
    gpus: Gpus = 0,
    ray: Ray = None,
    retries: Retries = 2,
) -> None:
    """Fit every combination of options and seeds, and rank them on validation days."""
    if not seeds and not assignments:
        raise ConfigError("There is nothing to sweep. Give --seeds 0,1,2 or --set NAME=A,B, or both.")
    config = _start(workflow)
    from qlib_ext.experiments import sweep as sweeping
    from qlib_ext.experiments.grid import read_values

    values = read_values([*(assignments or []), *(f"seed={text}" for text in seeds or [])])
    sweeping.sweep(config, values, Resources(workers, cpus, gpus, ray, retries), horizon)


@app.command()
def blend(
    runs: Annotated[list[str], typer.Argument(help="Two or more runs, each by its id, the start of it, or its name.")],
    horizon: Annotated[
        int | None, typer.Option(min=1, help="Weight for the return of this many days. Default: the shortest label's.")
    ] = None,
    store: Store = Path(),
    provider: Annotated[Path | None, typer.Option(help="Market data. Default: that of the runs.")] = None,
) -> None:
    """Make one signal of finished runs, weighted on validation days, and judge it as the first run was."""
    with uncollected():
        quieten_libraries()
        from qlib_ext.experiments import blend as blending

    run = blending.blend(runs, store, horizon, provider)
    typer.echo(f"The blend is run {run.id[:8]} ({run.name}).")


def _start(path: Path) -> dict[str, Any]:
    with uncollected():
        quieten_libraries()
        from qlib_ext.experiments.workflow import init_qlib, load_workflow

        init_qlib(config := load_workflow(path))
    return config
