"""Walk-forward retraining: a fit for each window, and one stitched signal."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd
from qlib.workflow.recorder import MLflowRecorder

from qlib_ext.bounds import Whole
from qlib_ext.errors import ConfigError
from qlib_ext.experiments import composite, fitting
from qlib_ext.experiments.job import FITTED, Job
from qlib_ext.experiments.resources import Resources
from qlib_ext.experiments.runner import check_count, run_tasks
from qlib_ext.experiments.task import VALID_SCORES, Task
from qlib_ext.experiments.windows import SEGMENTS, dates, segments_of, walk
from qlib_ext.experiments.workflow import class_of
from qlib_ext.host.expressions import reach
from qlib_ext.host.provider import current_provider
from qlib_ext.host.runs import TASK_KEY
from qlib_ext.host.task import part


@dataclass(frozen=True)
class RollOptions:
    """docs/research.md describes each."""

    step: str = "1y"
    sliding: bool = False
    warm_start: bool = False
    label_days: Whole | None = None


def roll(workflow: Mapping[str, Any], options: RollOptions, resources: Resources) -> MLflowRecorder:
    """The run that holds the stitched signal, with the workflow's records. Qlib must be initialised."""
    tasks = window_tasks(workflow, options)
    with run_tasks(f"{workflow.get('experiment_name', 'workflow')}_roll", tasks, resources) as outcome:
        outcome.check()
        _stitch(outcome.job, tasks, [outcome.runs[at] for at in range(len(tasks))], options)
    return outcome.job.recorder


def window_tasks(workflow: Mapping[str, Any], options: RollOptions) -> list[Task]:
    task, calendar = workflow["task"], current_provider().calendar
    if not isinstance(part(task, "dataset", "kwargs", "handler"), Mapping):
        raise ConfigError("The statistics of a saved handler cannot move with the window. Give the handler's config.")
    if others := set(part(task, "dataset", "kwargs", "segments") or ()).difference(SEGMENTS):
        raise ConfigError(f"Only {', '.join(SEGMENTS)} can move with the window, not {', '.join(sorted(others))}.")
    windows = walk(segments_of(task, calendar), calendar, options.step, options.sliding, _purge(task, options))
    check_count(len(windows))
    tasks = []
    for segments in (dates(window, calendar) for window in windows):
        moved = _moved(workflow, segments)
        tasks.append(
            Task("{} to {}".format(*segments["test"]), moved, fitting.scoring_records(task), warm=options.warm_start)
        )
    return tasks


def _purge(task: Mapping[str, Any], options: RollOptions) -> int:
    """The days to leave between segments. Our models drop the labels that read past a segment themselves."""
    model = task["model"]
    ours = str(part(model, "module_path") or part(model, "class")).startswith("qlib_ext.models")
    if ours and options.label_days is None and part(model, "kwargs", "label_days") is not None:
        return 0
    known = _label_reach(task["dataset"]["kwargs"]["handler"])
    if known is None and options.label_days is None:
        raise ConfigError("The handler does not show its label. Say with --label-days how many days ahead it reads.")
    return 0 if ours and options.label_days is None else max(known or 0, options.label_days or 0)


def _label_reach(config: Mapping[str, Any]) -> int | None:
    try:
        handler = class_of(config, "handler")(**copy.deepcopy(config.get("kwargs", {})) | {"init_data": False})
    except TypeError:  # a handler of the user's own, which cannot be made without loading its data
        return None
    labels = part(getattr(handler.data_loader, "fields", None), "label")
    return max(reach(expression)[1] for expression in labels[0]) if labels else None


def _moved(workflow: Mapping[str, Any], segments: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    """The workflow on these segments: statistics come from the training days, and no later day than the test's."""
    statistics = dict(zip(("fit_start_time", "fit_end_time"), segments["train"], strict=True))
    moved = copy.deepcopy(dict(workflow))
    dataset = moved["task"]["dataset"] = _replaced(moved["task"]["dataset"], statistics)
    dataset["kwargs"]["segments"] = segments
    handler = dataset["kwargs"]["handler"].setdefault("kwargs", {})
    if "end_time" in handler:
        handler["end_time"] = segments["test"][1]
    return moved


def _replaced(config: Any, values: Mapping[str, Any]) -> Any:
    """With new values for these keys at any depth, as processors may carry their own dates."""
    if isinstance(config, dict):
        return {key: values[key] if key in values else _replaced(value, values) for key, value in config.items()}
    return [_replaced(each, values) for each in config] if isinstance(config, list) else config


def _stitch(job: Job, tasks: Sequence[Task], runs: Sequence[MLflowRecorder], options: RollOptions) -> None:
    segments = [task.workflow["task"]["dataset"]["kwargs"]["segments"] for task in tasks]
    for name in ("pred.pkl", "label.pkl"):
        tables = [run.load_object(name) for run in runs]
        if all(table is not None for table in tables):
            job.recorder.save_objects(**{name: pd.concat(map(_within, tables, segments)).sort_index()})
    # The first window's fit stands for what came before the signal, and the last one's model for what comes after.
    job.keep(runs[0], VALID_SCORES)
    job.keep(runs[-1], *FITTED, "config")
    task = copy.deepcopy(tasks[0].workflow["task"])
    task["dataset"]["kwargs"]["segments"]["test"][1] = segments[-1]["test"][1]
    job.recorder.save_objects(task=task)
    tags = runs[-1].list_tags()
    job.recorder.set_tags(**{name: tags[name] for name in tags.keys() - {TASK_KEY} if not name.startswith("mlflow.")})
    windows = [{"run": run.id, **own} for run, own in zip(runs, segments, strict=True)]
    job.describe(composite.WINDOWS, options=asdict(options), windows=windows)
    fitting.generate(fitting.judging_records(task), task, job.recorder)


def _within(table: pd.DataFrame, segments: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    """Some datasets add days of look-back to a segment."""
    days = table.index.get_level_values("datetime").normalize()
    return table[(days >= pd.Timestamp(segments["test"][0])) & (days <= pd.Timestamp(segments["test"][1]))]
