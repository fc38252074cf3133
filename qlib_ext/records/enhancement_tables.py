"""How a run keeps its enhanced portfolio. Reading it needs no optimiser."""

import tempfile
from pathlib import Path

from qlib.workflow.recorder import Recorder

from qlib_ext.analysis.factor import Tables
from qlib_ext.data.csv import to_csv
from qlib_ext.errors import check_format
from qlib_ext.host.artifacts import load

FOLDER, TABLES, FORMAT = "enhanced", "tables.pkl", 1
AS_CSV = ("report", "summary", "rebalances", "weights", "attribution")


def save_tables(recorder: Recorder, tables: Tables, simulated: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for name in AS_CSV:
            table = tables[name].reset_index().assign(**{"data": "SIMULATED"} if simulated else {})
            Path(scratch, f"{name}.csv").write_bytes(to_csv(table).encode())
        recorder.save_objects(local_path=scratch, artifact_path=FOLDER)
    # This goes last, so that an interrupted first save is not taken for a whole one.
    recorder.save_objects(artifact_path=FOLDER, **{TABLES: {"format": FORMAT, "tables": tables}})


def saved_tables(recorder: Recorder) -> Tables:
    """Empty if the run has no enhanced portfolio."""
    if (stored := load(recorder, f"{FOLDER}/{TABLES}")) is None:
        return {}
    check_format(f"{FOLDER}/{TABLES} of run {recorder.id}", stored["format"], FORMAT)
    return stored["tables"]
