"""A run's files: what Qlib's recorder cannot do with them, or does with obscure errors."""

import pickle
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from qlib.utils.exceptions import LoadObjectError
from qlib.workflow.recorder import MLflowRecorder

from qlib_ext.errors import DataError


def load(recorder: MLflowRecorder, path: str, default: Any = None) -> Any:
    """One of a run's pickles, or ``default`` if it has no such file."""
    if path not in recorder.list_artifacts(path.rpartition("/")[0] or None):
        return default
    try:
        return recorder.load_object(path)
    except LoadObjectError as error:
        raise DataError(f"{path} of run {recorder.id} cannot be read ({error}). Run its workflow again.") from error


def load_predictions(recorder: MLflowRecorder, record: str) -> Any:
    if (predictions := load(recorder, "pred.pkl")) is None:
        raise DataError(
            f"Run {recorder.id} has no pred.pkl in {recorder.artifact_uri}. Put SignalRecord before {record}."
        )
    return predictions


def delete(recorder: MLflowRecorder, folder: str, names: Iterable[str]) -> None:
    """Remove those of the files in an artifact folder that have these names."""
    # As Qlib gets it: the public function takes other arguments in MLflow 2 than in 3.
    store = recorder.client._tracking_client._get_artifact_repo(recorder.id)
    for path in {f"{folder}/{name}" for name in names}.intersection(recorder.list_artifacts(folder)):
        store.delete_artifacts(path)


def load_plain(recorder: MLflowRecorder, name: str) -> Any:
    """``read_plain`` for one of a run's files, wherever they are kept."""
    with tempfile.TemporaryDirectory() as scratch:
        return read_plain(recorder.download_artifact(name, scratch))


def read_plain(path: str | Path) -> Any:
    """The dicts, lists, text and numbers of a pickle, with a blank for any other object.

    ``qrun``'s config holds the fitted model and its dataset, whose classes may be slow or impossible to import.
    """
    with open(path, "rb") as file:
        return _PlainUnpickler(file).load()


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return _Blank


class _Blank:
    """Takes all that the pickle protocol can do to a class, a function or an instance."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __call__(self, *args: Any) -> "_Blank":
        return self

    __setstate__ = __setitem__ = extend = __call__
