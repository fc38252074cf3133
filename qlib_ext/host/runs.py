"""Finding finished runs, without ``qlib.init``."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from qlib_ext.errors import ConfigError, DataError
from qlib_ext.host.quiet import quieten_libraries

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run
    from qlib.workflow.recorder import MLflowRecorder

RUNS_LISTED = 5
SQLITE = "sqlite:///"
ARGV = "cmd-sys.argv"
PARENT, TASK_KEY = "mlflow.parentRunId", "task_key"


class StoredRun(NamedTuple):
    """``started`` is in milliseconds since 1970; ``command`` is the command line, as Qlib logs it."""

    id: str
    name: str
    status: str
    started: int
    artifact_uri: str
    command: str | None
    tags: dict[str, str]

    @property
    def is_task(self) -> bool:
        """One fit of a roll or a sweep, which is never "the newest run": its parent is."""
        return TASK_KEY in self.tags


def store_uri(path: Path) -> str:
    """The store that ``path`` is, or holds: ``mlflow.db`` before the ``mlruns`` folder that older Qlib runs are in.

    It must exist, as MLflow would make an empty one.
    """
    path = path.expanduser().resolve()
    for database in (path, path / "mlflow.db"):
        if database.is_file():
            _check_database(database)
            return f"{SQLITE}{database}"
    for folder in (path / "mlruns", path):
        if any(folder.glob("[0-9]*/meta.yaml")):
            os.environ.setdefault("MLFLOW_ALLOW_FILE_STORE", "true")
            return folder.as_uri()
    raise DataError(f"No runs in {path}: it has no mlflow.db or mlruns. Go to where qrun ran, or name it with --store.")


def stored_runs(uri: str) -> list[StoredRun]:
    """The runs that are not deleted, newest first. A database is read directly: MLflow takes a second to open one."""
    if not uri.startswith(SQLITE):
        return list(map(_stored, _searched(uri)))
    with closing(sqlite3.connect(uri.removeprefix(SQLITE))) as database:
        tags: dict[str, dict[str, str]] = defaultdict(dict)
        for run, key, value in database.execute("SELECT run_uuid, key, value FROM tags"):
            tags[run][key] = value
        rows = database.execute(
            "SELECT runs.run_uuid, name, status, start_time, artifact_uri, value FROM runs "
            "LEFT JOIN params ON params.run_uuid = runs.run_uuid AND key = ? "
            "WHERE lifecycle_stage = 'active' ORDER BY start_time DESC",
            [ARGV],
        )
        return [StoredRun._make((*row, tags[row[0]])) for row in rows]


def named_run(runs: list[StoredRun], wanted: str, uri: str) -> StoredRun:
    """The one run with this name, id or start of an id."""
    found = (
        [run for run in runs if run.name == wanted]
        or [run for run in runs if run.name == f"{wanted} (SIMULATED)"]
        or [run for run in runs if run.id.startswith(wanted)]
    )
    if not found:
        raise ConfigError(f'"{wanted}" is neither a file nor a run in {uri}. Its newest runs:{listed(runs)}')
    if len(found) > 1:
        raise ConfigError(f'{len(found)} runs match "{wanted}". Name one by its id:{listed(found)}')
    return found[0]


def find_run(store: Path, wanted: str | None) -> "MLflowRecorder":
    """The run with this id, start of an id, or name; with None, the newest that has predictions."""
    uri = store_uri(store)
    with _client(uri) as client:
        runs = stored_runs(uri)
        if wanted is None:
            whole = (run for run in runs if not run.is_task)
            scored = (run for run in whole if any(file.path == "pred.pkl" for file in client.list_artifacts(run.id)))
            if (found := next(scored, None)) is None:
                raise DataError(
                    f"None of the {len(runs)} runs in {uri} has a pred.pkl. Run a workflow with SignalRecord."
                )
        else:
            found = named_run(runs, wanted, uri)
        run = client.get_run(found.id)
    from qlib.workflow.recorder import MLflowRecorder

    return MLflowRecorder(run.info.experiment_id, uri, mlflow_run=run)


def search(client: "MlflowClient", experiments: list[str], wanted: str = "") -> Iterator["Run"]:
    """Every run that passes MLflow's filter ``wanted``, newest first. MLflow gives a page at a time."""
    token = None
    while True:
        page = client.search_runs(experiments, wanted, order_by=["start_time DESC"], page_token=token)
        yield from page
        if not (token := page.token):
            return


def listed(runs: list[StoredRun]) -> str:
    return "".join(f"\n  {run.id[:8]}  {run.name}" for run in runs[:RUNS_LISTED]) or " none."


@contextmanager
def _client(uri: str) -> Iterator["MlflowClient"]:
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")  # read as MLflow is imported
    quieten_libraries()
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    try:
        yield MlflowClient(uri)
    except MlflowException as error:
        raise DataError(f"MLflow cannot read {uri}: {error}") from error


def _check_database(path: Path) -> None:
    """MLflow would add its tables to any other database, or to an empty file."""
    try:
        with closing(sqlite3.connect(path)) as database:
            database.execute("SELECT run_uuid FROM runs LIMIT 1")
    except sqlite3.DatabaseError as error:
        raise DataError(f"{path} is not an MLflow store ({error}). Name the right one with --store.") from error


def _stored(run: "Run") -> StoredRun:
    info, command = run.info, run.data.params.get(ARGV)
    return StoredRun(
        info.run_id, info.run_name, info.status, info.start_time, info.artifact_uri, command, run.data.tags
    )


def _searched(uri: str) -> Iterator["Run"]:
    with _client(uri) as client:
        yield from search(client, [experiment.experiment_id for experiment in client.search_experiments()])
