"""A workflow in the shape of Qlib's HIST benchmark, edited as the manual says, in a file store."""

import io
import re
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from qlib_ext.cli import app

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "existing-setup.md"
STOCK = """
qlib_init: {provider_uri: MARKET, region: cn, kernels: 1}
task:
  model:
    class: HIST
    module_path: qlib.contrib.model.pytorch_hist
    kwargs:
      base_model: LSTM
      model_path: pretrained.pkl
      stock2concept: memberships.npy
      stock_index: stocks.npy
      loss: mse
      metric: ic
      d_feat: 6
      hidden_size: 8
      num_layers: 2
      dropout: 0
      lr: 1e-4
      n_epochs: 1
      early_stop: 20
      GPU: 0
  dataset:
    class: DatasetH
    module_path: qlib.data.dataset
    kwargs:
      segments: {train: [2016-09-01, 2016-10-31], valid: [2016-11-01, 2016-12-31], test: [2017-01-01, 2017-02-28]}
      handler:
        class: Alpha360
        module_path: qlib.contrib.data.handler
        kwargs:
          instruments: [SH600000, SH600001, SH600002, SZ000001, SZ000002, SZ000003]
          start_time: 2016-09-01
          end_time: 2017-02-28
          fit_start_time: 2016-09-01
          fit_end_time: 2016-10-31
          label: ["Ref($close, -2) / Ref($close, -1) - 1"]
          learn_processors: [DropnaLabel, {class: CSRankNorm, kwargs: {fields_group: label}}]
          infer_processors:
            - {class: RobustZScoreNorm, kwargs: {fields_group: feature, clip_outlier: true}}
            - {class: Fillna, kwargs: {fields_group: feature}}
  record:
    - {class: SignalRecord, module_path: qlib.workflow.record_temp, kwargs: {model: <MODEL>, dataset: <DATASET>}}
    - {class: SigAnaRecord, module_path: qlib.workflow.record_temp}
    - class: PortAnaRecord
      module_path: qlib.workflow.record_temp
      kwargs:
        config: &backtest
          strategy:
            class: TopkDropoutStrategy
            module_path: qlib.contrib.strategy
            kwargs: {signal: <PRED>, topk: 3, n_drop: 1}
          backtest: {start_time: 2017-01-01, end_time: 2017-02-28, account: 100000000, benchmark: SH000300}
"""
OUR_RECORDS = """\
    - {class: FastPortAnaRecord, module_path: qlib_ext.records, kwargs: {config: *backtest}}
    - {class: FactorRecord, module_path: qlib_ext.records}
"""


def edited(text):
    """With the lines of the manual's diff: each ``-`` starts a line to delete, and a ``+`` takes that line's place."""
    diff = re.search(r"```diff\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)[1]
    for old, new in re.findall(r"^-(.+)\n(?:\+(.+)\n)?", diff, re.MULTILINE):
        text, count = re.subn(rf"(?<= ){re.escape(old)}.*", new, text)
        assert count == 1, old
    return text


def command(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout


@pytest.mark.filterwarnings("ignore")
def test_qlibs_hist_workflow_runs_with_the_listed_edits_and_our_commands_read_its_file_store(market, monkeypatch):
    from qlib.cli.run import workflow
    from qlib.config import C

    Path("hist.yaml").write_text(edited(STOCK).replace("MARKET", str(market)) + OUR_RECORDS)
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    C.reset()  # qrun starts from whatever manager was last configured

    workflow("hist.yaml")

    monkeypatch.delenv("MLFLOW_ALLOW_FILE_STORE")
    (artifacts,) = Path("mlruns").glob("*/*/artifacts")
    run, scores = artifacts.parent.name, pd.read_pickle(artifacts / "pred.pkl")["score"]
    assert scores.notna().all()
    for metric in ("Rank IC", "1day.excess_return_with_cost.annualized_return", "exchange.orders", "factor.rank_ic"):
        assert (artifacts.parent / "metrics" / metric).is_file()
    picks = pd.read_csv(io.StringIO(command("predict", "--date", "2017-02-28")), index_col="stock")["score"]
    assert picks.to_dict() == pytest.approx(scores.loc["2017-02-28"].nlargest(3).to_dict(), abs=1e-5)
    (-scores).to_pickle("reversed.pkl")
    assert "reversed.pkl" in command("compare", run, "reversed.pkl")
    assert not Path("mlflow.db").exists()
