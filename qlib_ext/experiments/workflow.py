"""Workflow files, read and started as ``qrun`` does."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import qlib
from jinja2 import TemplateError
from qlib.utils import get_callable_kwargs
from qlib.utils.data import update_config
from ruamel.yaml import YAML, YAMLError

from qlib_ext.errors import ConfigError


def load_workflow(path: Path | str) -> dict[str, Any]:
    """The config that ``qrun`` would run: jinja filled from the environment, laid over any ``BASE_CONFIG_PATH``.

    As in ``qrun``, the folders of a ``sys`` section join ``sys.path``.
    """
    from qlib.cli import run  # importing it sets up Qlib's logging

    run.logger.setLevel(logging.WARNING)
    path = Path(path).expanduser()
    config = _read(path, lambda: run.render_template(str(path)))
    if base := config.get("BASE_CONFIG_PATH"):
        found = Path(base) if Path(base).exists() else path.parent / base
        config = update_config(_read(found, found.read_text), config)
    task = config.get("task")
    for part in ("model", "dataset"):
        if not isinstance(task, dict) or part not in task:
            raise ConfigError(f"{path} has no task.{part}. A workflow is a file that qrun can run.")
    run.sys_config(config, path)
    return config


def manager(uri: str | None = None) -> dict[str, Any]:
    """The config of our experiment manager, by default on the working folder's store."""
    return {"class": "ExpManager", "module_path": "qlib_ext.host.tracking", "kwargs": {"uri": uri} if uri else {}}


def init_qlib(config: Mapping[str, Any], **instead: Any) -> None:
    """``qlib.init`` with the workflow's ``qlib_init``. It opens no store of runs, and makes none.

    A workflow that names no ``exp_manager`` gets ours: current MLflow refuses the file store that ``qrun`` would use.
    """
    qlib.init(**{"exp_manager": manager(), **(config.get("qlib_init") or {}), **instead})


def class_of(config: Any, what: str, default_module: str | None = None) -> type:
    """The class that a part of a workflow names. ``what`` is that part, for the error."""
    try:
        return get_callable_kwargs(config, default_module)[0]
    except (AttributeError, ImportError, KeyError, NotImplementedError) as error:
        raise ConfigError(f"The workflow's {what} cannot be found ({error}). Check class and module_path.") from None


def _read(path: Path, text: Callable[[], str]) -> dict[str, Any]:
    try:
        config = YAML(typ="safe", pure=True).load(text())
    except OSError as error:
        raise ConfigError(f"Cannot read the workflow {path}: {error.strerror}.") from None
    except (TemplateError, YAMLError, ValueError) as error:
        raise ConfigError(f"{path} is not a workflow in YAML: {error}") from None
    if not isinstance(config, dict):
        raise ConfigError(f"{path} is not a workflow: it has no keys such as qlib_init and task.")
    return config
