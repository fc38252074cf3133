"""Each page's examples, run in order in a folder of their own, on a small simulated market and with tiny fits.

- ``python`` blocks are run, and ``yaml`` blocks are laid into the page's workflow, which is run.
- Of ``sh`` and ``console`` blocks, the ``qrun`` and ``qlib-ext`` lines are run, but for ``NOT_RUN``.
- A block under "Save this ... `NAME`" becomes that file, and one under "<!-- not run: WHY -->" is passed over.
"""

import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import qlib
from qlib.cli.run import workflow as qrun
from qlib.config import MODE_CONF
from qlib.utils.data import update_config
from qlib.workflow import R
from ruamel.yaml import YAML
from typer.testing import CliRunner

from qlib_ext.cli import app
from qlib_ext.experiments.workflow import manager
from qlib_ext.models.base import RankingModel
from tests.docs.desk import TINY, furnish
from tests.docs.pages import PAGES, blocks

pytestmark = pytest.mark.filterwarnings("ignore")
NOT_RUN = re.compile(r"qlib-ext (data get|ui)\b")  # a download and a server, which have tests of their own
FINISHED = ("factorgcl_csi300", "vgcnn20_all", "hist_csi300")
yaml = YAML(typ="safe")


def use_market(patch, market):
    patch.setenv("QLIB_PROVIDER_URI", str(market))
    patch.setitem(MODE_CONF["client"], "provider_uri", str(market))  # Qlib reads the variable only as it is imported
    patch.setitem(MODE_CONF["client"], "kernels", 1)
    patch.setenv("LOKY_MAX_CPU_COUNT", "1")  # each worker of a roll or a sweep takes seconds to start
    patch.setattr(sys, "excepthook", sys.excepthook)
    patch.setattr(sys, "path", [*sys.path])


@pytest.fixture(scope="module")
def desk(tmp_path_factory, empty_store):
    """A folder to copy, and its market."""
    folder, market = tmp_path_factory.mktemp("desk"), tmp_path_factory.mktemp("market")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("QLIB_EXT_SIDE_URI", raising=False)
        use_market(patch, market)
        furnish(folder, market)
        shutil.copy(empty_store, folder)
        for name in FINISHED:
            qrun(f"{name}.yaml")
    return folder, market


def run_shell(text):
    for line in text.replace("\\\n", " ").splitlines():
        line, _, file = re.sub(r"^\$ |^\w+=\S+ | +#.*", "", line).partition(" > ")
        if line.startswith("qrun "):
            qrun(*shlex.split(line)[1:])
        elif line.startswith("qlib-ext ") and not NOT_RUN.match(line):
            result = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
            assert result.exit_code == 0, result.output
            if file:
                Path(file.strip()).write_text(result.stdout)


def run_yaml(text, page):
    """A model's page has a workflow whose name starts as the page's does. Processors are for stock models."""
    start = "lightgbm" if text.startswith("infer_processors:") else page.stem
    config = yaml.load(min(Path("workflows").glob(f"{start}*.yaml"), default=Path("hist_csi300.yaml")))
    task, benchmark = config["task"], yaml.load(Path("hist_csi300.yaml"))["task"]["record"]
    backtest = next(each["kwargs"]["config"] for each in benchmark if "config" in each["kwargs"])
    example = yaml.load(text.replace("*port_analysis_config", "{}"))
    for key, value in ({"record": example} if isinstance(example, list) else example).items():
        if key == "record":
            task["record"] = [benchmark[0], *(each for each in value if each["class"] != "SignalRecord")]
            for options in (each.get("kwargs", {}) for each in value):
                if options.get("config") == {}:
                    options["config"] = backtest
        elif key == "strategy":
            options = {"config": backtest | {"strategy": value}}
            task["record"] = [benchmark[0], benchmark[0] | {"class": "PortAnaRecord", "kwargs": options}]
        else:
            dataset = task["dataset"]["kwargs"]
            homes = (config, task, task["model"], dataset, dataset["handler"]["kwargs"])
            home = next((each for each in homes if key in each), homes[-1])
            home |= update_config(home, {key: value})
            task["record"] = benchmark[:1]
    yaml.dump(config, Path("example.yaml"))
    qrun("example.yaml")


def examples(page):
    wanted = ("python", "sh", "console", "yaml")
    return [each for each in blocks(page) if each.language in wanted and "<!-- not run: " not in each.lead]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, desk, tmp_path, monkeypatch):
    folder, market = desk
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("QLIB_EXT_SIDE_URI", str(shutil.copytree(market / "side", tmp_path / "side")))
    use_market(monkeypatch, market)
    create = RankingModel.__init__
    monkeypatch.setattr(RankingModel, "__init__", lambda self, **options: create(self, **options | TINY))
    qlib.init(region="cn", exp_manager=manager())
    (recorder,) = R.list_recorders(experiment_name="hist_csi300").values()
    names = {"__name__": "__main__", "recorder": recorder, "frame": pd.read_csv("fund_portfolio.csv")}
    names["closes"] = np.random.default_rng(0).uniform(9, 11, (60, 3))
    stand_ins = {
        r"~/.qlib/qlib_data/cn_data": str(market),
        r"(?<=SH)600036|600036(?=\.SH)": names["frame"]["stock"].str.extract(r"SH(\d+)")[0].dropna().iloc[-1],
        r'source="shenwan"': 'source="default"',
        r"\b[0-9a-f]{8}\b(?<!\d{8})": recorder.id[:8],
        r'"workflow", recorder_id="\.\.\."': f'"hist_csi300", recorder_id="{recorder.id}"',
    }

    for language, text, line, lead in examples(page):
        print(f"Running {page.name}:{line}")
        for pattern, stand_in in stand_ins.items():
            text = re.sub(pattern, stand_in, text)
        if saved := re.match(r"Save this [^`]*`(.+?)`", lead):
            Path(saved[1]).write_text(text)
        elif language == "python":
            exec(compile("\n" * (line - 1) + text, page, "exec"), names)
        elif language == "yaml":
            run_yaml(text, page)
        else:
            run_shell(text)
