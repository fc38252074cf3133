"""Run as a script: print, as JSON, whatever importing all of qlib_ext changes in the process.

The libraries are imported first, by our own modules' import statements, so that only our doing is left.
"""

import ast
import gc
import importlib
import json
import locale
import logging
import multiprocessing
import os
import pickle
import random
import signal
import sys
import threading
import warnings
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import qlib.config
import torch

import qlib_ext

PACKAGE = Path(qlib_ext.__file__).parent
LIBRARIES = {"qlib", "mlflow", "pandas", "numpy", "torch", "matplotlib", "builtins", "pickle", "logging", "warnings"}


def import_libraries(source):
    for node in ast.parse(source.read_text(encoding="utf-8")).body:
        if isinstance(node, ast.Import | ast.ImportFrom) and "qlib_ext" not in (statement := ast.unparse(node)):
            exec(statement, {})


def settings():
    loggers = [logging.root, *(each for each in logging.root.manager.loggerDict.values() if hasattr(each, "level"))]
    backends = torch.backends
    return {
        "warnings": warnings.filters,
        "logging": logging.root.manager.disable,
        **{
            f"logger {each.name}": (each.level, each.handlers, each.filters, each.propagate, each.disabled)
            for each in loggers
            if each.level or each.handlers or each.filters or each.disabled or not each.propagate
        },
        **{f"environment {name}": value for name, value in os.environ.items()},
        "process": (os.getcwd(), sys.path, sys.getrecursionlimit(), locale.setlocale(locale.LC_ALL)),
        "hooks": (sys.excepthook, sys.stdout, sys.stderr, sys.meta_path),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "threads": (threading.active_count(), multiprocessing.get_start_method(allow_none=True)),
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "random": hash(random.getstate()),
        "numpy": (np.geterr(), np.get_printoptions()),
        "numpy random": hash(pickle.dumps(np.random.get_state())),
        "torch": (torch.get_num_threads(), torch.get_default_dtype(), torch.is_grad_enabled()),
        "torch arithmetic": (torch.get_float32_matmul_precision(), torch.are_deterministic_algorithms_enabled()),
        "torch denormals": (torch.tensor(1e-40) * 1).item(),
        "torch backends": (backends.cudnn.benchmark, backends.cudnn.deterministic, backends.mkldnn.enabled),
        "torch random": hash(torch.get_rng_state().numpy().tobytes()),
        **{f"pandas {name}": value for name, value in pd.options.d.items()},
        # Reading the backend in the ordinary way would choose one.
        **{f"matplotlib {name}": value for name, value in dict.items(matplotlib.rcParams)},
        **{f"qlib {name}": value for name, value in vars(qlib.config.C)["_config"].items()},
    }


def attributes(modules):
    """The functions and classes of these modules, and the attributes of those classes."""
    found = {}
    for module in modules:
        for name, value in list(vars(module).items()):
            if callable(value):
                found[f"{module.__name__}.{name}"] = id(value)
            if issubclass(type(value), type):
                found |= {f"{module.__name__}.{name}.{key}": id(member) for key, member in vars(value).items()}
    return found


def state(modules):
    return {name: repr(value) for name, value in settings().items()} | attributes(modules)


if __name__ == "__main__":
    sources = sorted(PACKAGE.rglob("*.py"))
    for source in sources:
        import_libraries(source)
    libraries = [module for name, module in sys.modules.items() if name.partition(".")[0] in LIBRARIES]
    before = state(libraries)
    for source in sources:
        importlib.import_module(
            ".".join(source.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
        )
    after = state(libraries)
    changed = (name for name in before | after if before.get(name) != after.get(name))
    print(json.dumps({name: [before.get(name), after.get(name)] for name in changed}))
