"""What is too large is refused before it is read, and what is not asked for is not read."""

from unittest.mock import Mock

import pandas as pd
import pytest

from qlib_ext.data import size
from qlib_ext.data.bins import Bins
from qlib_ext.data.provider import Provider
from qlib_ext.errors import DataError
from qlib_ext.handlers import ConceptAlpha360, VisibilityGraph
from qlib_ext.handlers.loader import PanelLoader
from qlib_ext.models import HIST, VGCNN

TINY = {"hidden_size": 8, "n_epochs": 1, "epoch_steps": 1, "GPU": -1}


def forbid(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, Mock(side_effect=AssertionError(f"{name} was called")))


@pytest.mark.parametrize("handler", [ConceptAlpha360, VisibilityGraph])
def test_a_market_past_the_limit_is_refused_before_any_bar_is_read(handler, market, use_provider, monkeypatch):
    use_provider(market)
    stocks, days = [f"SH{number:06}" for number in range(200_000)], Provider(market).calendar
    spans = pd.DataFrame({"stock": stocks, "start": days[0], "end": days[-1]})
    monkeypatch.setattr(Provider, "spans", lambda *_: spans)
    forbid(monkeypatch, Bins, "series")

    with pytest.raises(DataError, match=r"200,000 stocks .* about 8\.\d GB .* limit is 200,000,000 .* shorter period"):
        handler("all", infer_processors=[])


@pytest.mark.parametrize("model", [HIST, VGCNN])
def test_a_fit_that_the_machine_cannot_hold_is_refused_before_any_bar_is_read(model, dataset, monkeypatch):
    data = dataset(train_instruments="all", drop_limit=True)
    monkeypatch.setattr(size, "machine_bytes", lambda: 500_000)
    forbid(monkeypatch, Bins, "series")

    with pytest.raises(DataError, match=r"would take about .* this machine has"):
        model(**TINY).fit(data)


def test_a_frame_that_cannot_fit_is_refused_but_its_parts_are_served(dataset, monkeypatch):
    handler = dataset().handler
    whole = dataset().handler.fetch()
    monkeypatch.setattr(size, "machine_bytes", lambda: whole.to_numpy().nbytes)

    with monkeypatch.context() as patch, pytest.raises(DataError, match=r"361 columns .* fewer days"):
        forbid(patch, Bins, "series")
        handler.fetch()
    pd.testing.assert_frame_equal(handler.fetch(slice("2017", None)), whole.loc["2017":])


def test_shared_history_and_labels_leave_the_windows_unread(dataset, monkeypatch):
    forbid(monkeypatch, PanelLoader, "_windows")
    data, model = dataset(features=["$high/$low"]), HIST(**TINY)

    model.fit(data)

    assert model.predict(data).index.equals(data.prepare("test", col_set="label").index)


def test_scores_do_not_depend_on_the_blocks_of_stocks(dataset, monkeypatch):
    def scores():
        data, model = dataset(train_instruments="all", features=["Mean($high/$low, 5)"]), HIST(**TINY, horizons=[5])
        model.fit(data)
        return model.predict(data)

    whole = scores()
    monkeypatch.setattr("qlib_ext.data.panel.BLOCK_STOCKS", 50)

    pd.testing.assert_series_equal(scores(), whole, check_exact=True)
