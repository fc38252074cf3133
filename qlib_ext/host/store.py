"""Making a new SQLite store of runs quickly."""

from pathlib import Path
from typing import Any

from qlib_ext.host.runs import SQLITE


def prepare_store(uri: str) -> None:
    """If ``uri`` names a SQLite file that does not exist, have MLflow make its tables without waiting for the disk.

    They take hundreds of commits. A power cut can spoil only this empty store: runs are written on new connections.
    """
    if not uri.startswith(SQLITE) or Path(uri.removeprefix(SQLITE)).exists() or ":memory:" in uri:
        return
    from mlflow import MlflowClient
    from sqlalchemy import event
    from sqlalchemy.engine import Engine

    hurried = []

    def hurry(connection: Any, record: Any) -> None:
        connection.execute("PRAGMA synchronous = OFF")
        hurried.append(record)

    event.listen(Engine, "connect", hurry)
    try:
        MlflowClient(uri).get_experiment_by_name("Default")
    finally:
        event.remove(Engine, "connect", hurry)
        for record in hurried:
            record.invalidate()
