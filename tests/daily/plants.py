"""Users' own code, most of it with a leak that no declared window or date gives away."""

import numpy as np
import pandas as pd
from qlib.contrib.model.linear import LinearModel
from qlib.data.dataset.processor import Processor
from qlib.data.ops import ElemOperator

from qlib_ext.data.side import SideStore
from qlib_ext.host.provider import current_provider


class Centred(ElemOperator):
    def _load_internal(self, instrument, start_index, end_index, *args):
        return self.feature.load(instrument, start_index, end_index, *args).rolling(3, 1, center=True).mean()


class Filled(ElemOperator):
    def _load_internal(self, instrument, start_index, end_index, *args):
        return self.feature.load(instrument, start_index, end_index, *args).bfill()


class NextWeek(ElemOperator):
    def _load_internal(self, instrument, start_index, end_index, *args):
        return self.feature.load(instrument, start_index, end_index, *args).shift(-6)


class Elsewhere(ElemOperator):
    def _load_internal(self, instrument, start_index, end_index, *args):
        return pd.Series(float(instrument[-2:]), pd.RangeIndex(start_index, end_index + 1))


class Cumulative(ElemOperator):
    """Sound, but with a memory that it does not declare."""

    def _load_internal(self, instrument, start_index, end_index, *args):
        return self.feature.load(instrument, start_index, end_index, *args).cumsum()


class Demean(Processor):
    """Over all days or, with a ``period``, within each."""

    def __init__(self, group="feature", period=None):
        self.group, self.period = group, period

    def __call__(self, frame):
        days, stocks = (frame.index.get_level_values(level) for level in (0, 1))
        keys = [stocks, days.to_period(self.period)] if self.period else stocks
        frame[self.group] = frame[self.group] - frame[self.group].groupby(keys).transform("mean")
        return frame


class Smooth(Processor):
    """Sound, but it needs earlier days."""

    def __call__(self, frame):
        frame["feature"] = frame["feature"].groupby("instrument").cummax()
        return frame


class Greedy(LinearModel):
    def fit(self, dataset, reweighter=None):
        rows = dataset.prepare(slice(None), col_set=["feature", "label"]).dropna()
        self.coef_, self.intercept_ = np.linalg.lstsq(rows["feature"], rows["label"].iloc[:, 0], rcond=None)[0], 0


class Standardising(LinearModel):
    def predict(self, dataset, segment="test"):
        scores = super().predict(dataset, segment)
        return scores / scores.groupby("instrument").transform("std")


class LatestShares(LinearModel):
    def predict(self, dataset, segment="test"):
        scores, rows = super().predict(dataset, segment), SideStore(current_provider().root).timeline("shares").rows
        latest = rows.sort_values("known").groupby("stock")["total_shares"].last()
        return scores * latest.reindex(scores.index.get_level_values("instrument")).to_numpy()


class Unseeded(LinearModel):
    fits = 0

    def fit(self, dataset, reweighter=None):
        super().fit(dataset)
        Unseeded.fits += 1
        self.coef_ *= Unseeded.fits


class Constant(LinearModel):
    def predict(self, dataset, segment="test"):
        return super().predict(dataset, segment) * 0


OPERATORS = [
    {"class": kind.__name__, "module_path": __name__} for kind in (Centred, Filled, NextWeek, Elsewhere, Cumulative)
]


def linear(features=("$close/Ref($close, 5)",), label="Ref($close, -2)/Ref($close, -1) - 1", model=None, **handler):
    """A workflow made of Qlib's own handler and linear model, and of the classes above."""
    loader = {"class": "QlibDataLoader", "kwargs": {"config": {"feature": list(features), "label": [label]}}}
    dates = {"start_time": "2016-08-01", "end_time": "2017-01-31"}
    handler["infer_processors"] = [*handler.get("infer_processors", []), {"class": "Fillna", "kwargs": FEATURES}]
    handler = {"instruments": "csi300", "data_loader": loader, "learn_processors": ["DropnaLabel"]} | dates | handler
    segments = {
        "train": ["2016-08-01", "2016-10-27"],
        "valid": ["2016-11-01", "2016-11-28"],
        "test": ["2016-12-01", "2017-01-31"],
    }
    dataset = {"handler": {"class": "qlib.data.dataset.handler.DataHandlerLP", "kwargs": handler}, "segments": segments}
    task = {
        "model": {"class": f"{__name__}.{model or 'LinearModel'}", "kwargs": {}},
        "dataset": {"class": "qlib.data.dataset.DatasetH", "kwargs": dataset},
        "record": [{"class": "SignalRecord", "kwargs": {"model": "<MODEL>", "dataset": "<DATASET>"}}],
    }
    return {"qlib_init": {"region": "cn", "custom_ops": OPERATORS}, "task": task}


def own(name, **kwargs):
    return {"class": name, "module_path": __name__, "kwargs": kwargs}


def normaliser(end, group="feature"):
    dates = {"fit_start_time": "2016-08-01", "fit_end_time": end}
    return {"class": "ZScoreNorm", "kwargs": {"fields_group": group} | dates}


FEATURES = {"fields_group": "feature"}
