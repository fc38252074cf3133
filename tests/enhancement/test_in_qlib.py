"""The record, the strategy and the report's section."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qlib_ext.errors import ConfigError, DataError

qlib = pytest.importorskip("qlib")

from qlib.workflow import R  # noqa: E402
from qlib.workflow.record_temp import PortAnaRecord  # noqa: E402

from qlib_ext.host.tracking import ExpManager  # noqa: E402
from qlib_ext.records import EnhancementRecord, ReportRecord  # noqa: E402
from qlib_ext.strategies import IndexEnhancement  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Qlib's, on days without orders


@pytest.fixture(scope="module")
def store(market, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    kwargs = {"uri": f"sqlite:///{folder}/mlflow.db", "default_exp_name": "test"}
    manager = {"class": "MLflowExpManager", "module_path": "qlib.workflow.expm", "kwargs": kwargs}
    qlib.init(provider_uri=str(market), region="cn", kernels=1, logging_level="ERROR", exp_manager=manager)
    R.exp_manager.client.create_experiment("test", artifact_location=(folder / "mlruns").as_uri())


@pytest.fixture
def recorder(store, scores):
    recorder = R.get_exp(experiment_name="test").create_recorder()
    recorder.id = recorder.client.create_run(recorder.experiment_id).info.run_id
    recorder.save_objects(**{"pred.pkl": scores[:"2017-03-10"].to_frame(), "label.pkl": None})
    return R.get_recorder(recorder_id=recorder.id, experiment_name="test")


def test_the_record_saves_what_its_metrics_come_from_and_the_report_shows_a_relaxation(recorder, capsys):
    exposures = {"价值": "1 / Mean($close, 5)"}
    record = EnhancementRecord(recorder, tracking_error=0.0001, exposures=exposures, volume_cap="None")
    tables = record.generate()
    ReportRecord(recorder).generate()

    folder = Path(recorder.get_local_dir()) / "artifacts"
    daily = pd.read_csv(folder / "enhanced" / "report.csv", index_col="datetime")
    excess, metrics = daily["return"] - daily["cost"] - daily["bench"], recorder.list_metrics()
    assert metrics["enhanced.information_ratio"] == pytest.approx(excess.mean() / excess.std() * 238**0.5)
    assert metrics["enhanced.relaxed"] > 0
    assert {path.name for path in (folder / "enhanced").iterdir()} == set(record.list())
    page = (folder / "report" / "report.html").read_text(encoding="utf-8")
    assert "Index enhancement" in page and "价值" in page
    assert tables["rebalances"]["relaxation"].max() in page
    summary, first_screen = capsys.readouterr().out, page.partition("</section>")[0]
    assert "Enhanced SH000300" in summary and "TopK-dropout" in summary
    assert re.search(rf"enhanced portfolio \w+ SH000300 by {abs(metrics['enhanced.annual_excess']):.1%} ", summary)
    assert re.search(rf"Information ratio +{metrics['enhanced.information_ratio']:.2f} ", summary)
    assert re.search(rf"over total return +{metrics['enhanced.annual_excess_over_total_return']:.1%} ", summary)
    assert "15 bp to buy" in first_screen and "Hold 50" not in first_screen and "Hold 50" in page
    assert re.findall(r'<figure id="(\w+)"', first_screen) == ["enhanced_excess"]
    again = EnhancementRecord(recorder, skip_existing=True).generate()
    pd.testing.assert_frame_equal(again["report"], tables["report"])


def test_the_strategy_in_qlibs_own_backtest_matches_the_record(recorder):
    ours = EnhancementRecord(recorder, deal_price="close", start_from="cash").generate()
    strategy = {"class": "IndexEnhancement", "module_path": "qlib_ext.strategies", "kwargs": {"signal": "<PRED>"}}
    exchange = {"deal_price": "close", "open_cost": 0.0015, "close_cost": 0.0015, "limit_threshold": 0.099}
    dates = {"start_time": "2017-01-02", "end_time": "2017-03-10"}
    backtest = dates | {"account": 1e8, "benchmark": "SH000300", "exchange_kwargs": exchange}

    theirs = PortAnaRecord(recorder, {"strategy": strategy, "backtest": backtest}).generate()["report_normal_1day.pkl"]

    assert list(theirs.index[theirs["turnover"] > 0]) == list(ours["rebalances"].index)
    np.testing.assert_allclose(theirs["account"], ours["report"]["account"], rtol=5e-4)


def test_mistakes_are_named(recorder, scores):
    with pytest.raises(ConfigError, match='Did you mean "tracking_error"'):
        EnhancementRecord(recorder, trackingerror=0.03)
    with pytest.raises(ConfigError, match='no option "topk"'):
        IndexEnhancement(signal=scores, topk=50)
    with pytest.raises(ConfigError, match="reads later days"):
        EnhancementRecord(recorder, exposures={"peek": "Ref($close, -1)"}).generate()
    with pytest.raises(DataError, match='"value" has no values'):
        EnhancementRecord(recorder, exposures={"value": "1 / $pb"}).generate()
    with pytest.raises(DataError, match="No weights of SH000852"):
        EnhancementRecord(recorder, benchmark="csi1000").generate()


def test_a_workflow_stops_before_its_fit_if_side_data_is_missing(store, tmp_path, monkeypatch):
    monkeypatch.setenv("QLIB_EXT_SIDE_URI", str(tmp_path))
    monkeypatch.setattr("qlib_ext.host.tracking._quieten", lambda: None)
    monkeypatch.setattr("qlib_ext.host.tracking._report_errors_briefly", lambda: None)

    with pytest.raises(DataError, match=r"import index-weights FILE.*import shares FILE"):
        ExpManager(side_data=["index-weights", "shares"])
