"""MLflow's web interface on a run store, for this machine only."""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from qlib_ext.errors import ConfigError, DataError
from qlib_ext.host.runs import find_run, store_uri

HOST = "127.0.0.1"
REPORT = "report/report.html"
SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",  # else it fetches price lists of language models
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # else it starts workers that browsing never uses
    "PATH": "",  # else it looks for Docker and coding agents, and clears out containers as it starts
    "UVICORN_ACCESS_LOG": "false",  # not as an option, which MLflow 2 lacks
}


def serve(store: Path, port: int) -> NoReturn:
    """Become MLflow's server, so that Ctrl+C or a signal to this process stops all of it."""
    uri = store_uri(store)
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise ConfigError(f"Port {port} cannot be used ({error.strerror}). Choose another with --port.") from error
    print(f"Starting MLflow on {uri}. Ctrl+C stops it.")
    for name, route in _routes(store).items():
        # Without the query MLflow opens its views for language models, which list no runs.
        print(f"  {name}: http://{HOST}:{port}/#/{route}?workflowType=machine_learning", flush=True)
    options = ["--backend-store-uri", uri, "--host", HOST, "--port", str(port), "--workers", "1"]
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "server", *options], os.environ | SETTINGS)


def _routes(store: Path) -> dict[str, str]:
    routes = {"All runs": "experiments"}
    with suppress(DataError):  # no run has predictions yet
        run = find_run(store, None)
        if REPORT in run.list_artifacts("report"):
            routes["Newest report"] = f"experiments/{run.experiment_id}/runs/{run.id}/artifacts/{REPORT}"
    return routes
