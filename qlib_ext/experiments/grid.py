"""The workflows of a sweep: every combination of some options' values, for each seed."""

import copy
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML, YAMLError

from qlib_ext.errors import ConfigError
from qlib_ext.experiments.runner import check_count

AS_GIVEN = "as given"
PLACES = {
    "model": ("model", "kwargs"),
    "dataset": ("dataset", "kwargs"),
    "handler": ("dataset", "kwargs", "handler", "kwargs"),
}


@dataclass(frozen=True)
class Trial:
    """``setting`` names the options' values; trials that differ only in the seed share it."""

    setting: str
    seed: int | None
    workflow: dict[str, Any]

    @property
    def name(self) -> str:
        seed = [] if self.seed is None else [f"seed={self.seed}"]
        return " ".join(seed if seed and self.setting == AS_GIVEN else [self.setting, *seed])


def read_values(assignments: Sequence[str]) -> dict[str, list[Any]]:
    """``NAME=A,B`` as a name and its values, which are YAML. A name that comes again gains values."""
    values: dict[str, list[Any]] = {}
    for assignment in assignments:
        name, _, text = (piece.strip() for piece in assignment.partition("="))
        try:
            found = YAML(typ="safe", pure=True).load(f"[{text}]")
        except (YAMLError, ValueError):
            found = None
        if not name or not found:
            raise ConfigError(f'"{assignment}" cannot be read. Write NAME=A,B; for lists, "horizons=[2,5],[5,10]".')
        values.setdefault(name, []).extend(found)
    return values


def trials(workflow: Mapping[str, Any], values: Mapping[str, Sequence[Any]]) -> list[Trial]:
    """A name is an option of the model, or a dotted path from ``model``, ``handler`` or ``dataset``."""
    axes = {name.removeprefix("model."): list({repr(v): v for v in own}.values()) for name, own in values.items()}
    if len(axes) < len(values):
        raise ConfigError(f"One option goes by two names among {', '.join(values)}. Give it once.")
    if not all(type(seed) is int and seed >= 0 for seed in axes.get("seed", ())):
        raise ConfigError(f"Seeds are whole numbers, such as 0,1,2, not {','.join(map(str, axes['seed']))}.")
    seeds = axes.pop("seed", [None])
    check_count(len(seeds) * math.prod(map(len, axes.values())))
    found = []
    for *chosen, seed in itertools.product(*axes.values(), seeds):
        options, own = dict(zip(axes, chosen, strict=True)), copy.deepcopy(dict(workflow))
        for name, value in (options if seed is None else options | {"seed": seed}).items():
            _assign(own["task"], name, value)
        found.append(Trial(" ".join(f"{name}={value}" for name, value in options.items()) or AS_GIVEN, seed, own))
    return found


def _assign(task: dict[str, Any], name: str, value: Any) -> None:
    first, *rest = name.split(".")
    *path, last = (*PLACES[first], *rest) if rest and first in PLACES else (*PLACES["model"], first, *rest)
    place = task
    for key in path:
        if key == "kwargs" and not place.get(key):
            place[key] = {}
        if not isinstance(place.get(key), dict):
            raise ConfigError(f'"{name}" is not in the workflow. Name an option of the model, or handler.OPTION.')
        place[key] = dict(place[key])  # YAML's anchors share one dictionary between places
        place = place[key]
    place[last] = value
