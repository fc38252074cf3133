"""Keeping MLflow and Qlib's imports off the console. This module imports neither."""

import io
import os
from contextlib import redirect_stderr, suppress
from importlib import import_module


def quieten_libraries() -> None:
    """No progress bar for each artifact that is read, and no notice from gym, which Qlib's records import.

    MLflow's usage reports are off too, unless the user has chosen.
    """
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    with redirect_stderr(io.StringIO()), suppress(ImportError):
        import_module("gym")
