"""What goes to a worker and what comes back: plain data, which pickles anywhere."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

MODEL, DATASET, VALID_SCORES, LOG = "params.pkl", "dataset", "valid_pred.pkl", "log.txt"


@dataclass(frozen=True)
class Task:
    """One fit.

    Attributes:
        workflow: A whole config, as from ``load_workflow``.
        records: The configs of the records to generate after the scores are saved.
        warm: Start from the model of the task before it, if there is one.
    """

    name: str
    workflow: Mapping[str, Any]
    records: Sequence[Any] = ()
    warm: bool = False


@dataclass(frozen=True)
class Site:
    """What the driver has, and a worker needs to give the same result on any machine.

    Attributes:
        folder: The working folder.
        paths: ``sys.path``.
        providers: Qlib's data folder for each frequency.
        side: The folder of the side data.
        sizes: A digest of the names and sizes of the data's files.
    """

    folder: str
    paths: Sequence[str]
    providers: Mapping[str, str]
    side: str
    sizes: str


@dataclass
class Result:
    """A run as ``qrun`` would have stored it.

    Attributes:
        files: Its artifacts, by path.
        metrics: Each value with its name and step.
        error: Why the task failed; empty if it did not.
    """

    files: dict[str, bytes] = field(default_factory=dict)
    metrics: list[tuple[str, float, int]] = field(default_factory=list)
    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    error: str = ""
