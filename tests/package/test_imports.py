"""What it means to import the package."""

import ast
import configparser
import json
import os
import re
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_importing_every_module_changes_nothing_global():
    # Not the test's own environment, where a setdefault would find its variable already set.
    run = subprocess.run(
        [sys.executable, Path(__file__).with_name("global_state.py")],
        env={name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW", "OMP", "NUMBA"))}
        | {"DO_NOT_TRACK": "true"},
        capture_output=True,
        text=True,
    )

    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout) == {}


def imported():
    for source in (ROOT / "qlib_ext").rglob("*.py"):
        for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def normalised(requirement):
    return re.sub(r"[._]", "-", re.match(r"[\w.-]+", requirement)[0].lower())


def test_the_declared_dependencies_are_the_imported_ones():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    declared = {normalised(line) for line in setup["options"]["install_requires"].split()}
    # Ray is an extra.
    modules = {name.partition(".")[0] for name in imported()} - sys.stdlib_module_names - {"qlib_ext", "ray"}
    owners = packages_distributions()
    candidates = {module: set(map(normalised, owners[module])) for module in modules}

    assert [module for module in modules if not candidates[module] & declared] == []
    assert declared.difference(*candidates.values()) == {"clarabel"}  # cvxpy's solver, chosen by name
