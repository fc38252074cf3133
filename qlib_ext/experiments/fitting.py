"""The steps of ``qrun``, taken apart: a fit that may start warm, scores for any segment, and records."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from qlib.utils import auto_filter_kwargs, fill_placeholder, init_instance_by_config
from qlib.workflow.record_temp import SignalRecord
from qlib.workflow.recorder import Recorder

from qlib_ext.errors import ConfigError
from qlib_ext.experiments.workflow import class_of
from qlib_ext.host.task import part

RECORDS = "qlib.workflow.record_temp"


def check_warm_start(model: Any) -> None:
    if not (_warm_keyword(model) or _holds_network(model)):
        raise ConfigError(f"{type(model).__name__} cannot start from an earlier fit. Leave out --warm-start.")


def fit(model: Any, dataset: Any, reweighter: Any = None, earlier: Any = None) -> Any:
    """The fitted model, which went on from the fitted ``earlier`` if that is given."""
    start = {}
    if earlier is not None:
        if keyword := _warm_keyword(model):
            start[keyword] = earlier.model if keyword == "init_model" else earlier
        else:
            model = earlier  # Qlib's networks are built with the model, so another fit goes on from their weights
    auto_filter_kwargs(model.fit, warning=False)(dataset, reweighter=reweighter, **start)
    return model


def scores(model: Any, dataset: Any, segment: Any) -> pd.DataFrame:
    """As ``SignalRecord`` saves them, for a pair of dates. Many of Qlib's models can score only ``test``."""
    segments = dataset.segments
    dataset.segments = {**segments, "test": segment}
    try:
        found = model.predict(dataset)
    finally:
        dataset.segments = segments
    return found.to_frame("score") if isinstance(found, pd.Series) else found


def records_of(task: Mapping[str, Any]) -> list[Any]:
    """A task's records but ``SignalRecord``, as the scores are saved in any case."""
    records = task.get("record") or []
    return [each for each in ([records] if isinstance(records, Mapping) else records) if kind(each) is not SignalRecord]


def scoring_records(task: Mapping[str, Any]) -> list[Any]:
    """The records that make a model's scores in a way of their own."""
    return [record for record in records_of(task) if issubclass(kind(record), SignalRecord)]


def judging_records(task: Mapping[str, Any]) -> list[Any]:
    """The others, for a signal that no one model made: a strategy that names the model takes the saved scores."""
    records = [copy.deepcopy(record) for record in records_of(task) if not issubclass(kind(record), SignalRecord)]
    for options in filter(None, (part(record, "kwargs", "config", "strategy", "kwargs") for record in records)):
        if options.get("signal") == ["<MODEL>", "<DATASET>"] or options.get("model") == "<MODEL>":
            options.update(signal="<PRED>")
            for name in options.keys() & {"model", "dataset"}:
                del options[name]
    return records


def kind(record: Any) -> type:
    return class_of(record, "record", RECORDS)


def generate(records: Sequence[Any], task: Mapping[str, Any], recorder: Recorder, **fitted: Any) -> None:
    """``fitted`` is the ``model`` and the ``dataset``, if one of each made the run's scores."""
    config = copy.deepcopy({**task, "record": list(records)})
    placeholders = {f"<{name.upper()}>": fitted.get(name) for name in ("model", "dataset")}
    for record in fill_placeholder(config, placeholders)["record"]:
        init_instance_by_config(record, RECORDS, recorder=recorder, try_kwargs=fitted).generate()


def _warm_keyword(model: Any) -> str | None:
    if "start_from" in inspect.signature(model.fit).parameters:
        return "start_from"
    return "init_model" if "LGBModel" in _ancestors(model) else None


def _holds_network(model: Any) -> bool:
    return any("Module" in _ancestors(value) for value in vars(model).values())


def _ancestors(value: Any) -> list[str]:
    """By name, so that neither torch nor LightGBM is imported for a model that uses the other."""
    return [kind.__name__ for kind in type(value).__mro__]
