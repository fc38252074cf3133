"""Qlib without a store of runs, for work that must leave no trace."""

import sys
from collections.abc import Mapping
from typing import Any

import qlib


class Untracked:
    """An experiment manager, and its experiment and recorder, that accepts every call and keeps nothing.

    Stock models log through ``R``, which would otherwise start a run in the user's store.
    """

    active_experiment = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *args, **kwargs: self


def init_untracked(qlib_init: Mapping[str, Any], provider_uri: Any) -> None:
    """``qlib.init`` with a workflow's settings, on other data, in one process and with no cache on disk."""
    hook = sys.excepthook
    manager = {"class": Untracked.__name__, "module_path": __name__, "kwargs": {}}
    own = {"provider_uri": provider_uri, "exp_manager": manager, "logging_level": "WARNING", "kernels": 1}
    qlib.init(**{**qlib_init, **own, "expression_cache": None, "dataset_cache": None})
    sys.excepthook = hook  # Qlib's prints to standard output
