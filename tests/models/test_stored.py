"""Models and handlers as earlier and later releases store them."""

import pickle
import shutil

import pandas as pd
import pytest

from qlib_ext.errors import ConfigError, DataError
from qlib_ext.handlers.table import Table
from qlib_ext.models import HIST

TINY = {"hidden_size": 8, "n_epochs": 1, "GPU": -1}
# What the first release stored. Anything added since needs a default.
FIRST = {
    "model": "format shape training inputs weights curves notes",
    "shape": "hidden_size num_layers dropout predefined cap_weighted correction membership hidden neighbours "
    "individual",
    "training": "history d_feat horizons head_weights label_days stretch warmup groups group_size n_epochs early_stop "
    "lr weight_decay clip_norm clip_value ema_decay average_epochs seed n_seeds GPU precision checkpoint_dir",
    "inputs": "shared features expressions concepts caps heads",
    "handler": "additions infer_processors learn_processors shared_processors process_type drop_raw data_loader "
    "instruments start_time end_time fetch_orig format",
    "additions": "train_instruments concepts caps features",
    "loader": "filter_pipe swap_level freq inst_processors is_group fields extra",
}


def as_first_stored(model, data):
    model, data = pickle.loads(pickle.dumps((model, data)))
    handler = data.handler
    states = {"model": vars(model), "shape": model.shape, "training": model.training, "inputs": model.inputs}
    states |= {"handler": vars(handler), "additions": handler.additions, "loader": vars(handler.data_loader)}
    for part, state in states.items():
        first = {name: state[name] for name in FIRST[part].split()}
        state.clear()
        state.update(first)
    model.format = handler.format = 1
    return pickle.dumps((model, data))


def test_the_first_releases_model_and_handler_score_as_before_and_can_be_trained_on(dataset):
    data, model = dataset(train_instruments="all", features=["$high/$low"]), HIST(**TINY)
    model.fit(data)

    old_model, old_data = pickle.loads(as_first_stored(model, data))

    pd.testing.assert_series_equal(old_model.predict(old_data), model.predict(data))
    pd.testing.assert_frame_equal(old_data.prepare("valid"), data.prepare("valid"))
    warm = HIST(**TINY, lr=1e-9)
    warm.fit(old_data, start_from=old_model)
    pd.testing.assert_series_equal(warm.predict(data), model.predict(data), atol=1e-5)
    for other in (HIST(**TINY), "params.pkl"):
        with pytest.raises(ConfigError, match="start_from must be a fitted HIST"):
            warm.fit(data, start_from=other)


def test_a_later_releases_handler_is_refused(dataset):
    handler = dataset(init_data=False).handler
    handler.format += 1

    with pytest.raises(DataError, match="Upgrade qlib_ext"):
        pickle.loads(pickle.dumps(handler))


@pytest.mark.parametrize("format_2", [False, True])
def test_a_handler_dumped_with_its_data_needs_no_provider(
    format_2, dataset, market, use_provider, tmp_path, monkeypatch
):
    def as_format_2(table):
        kept = {name: value for name, value in vars(table).items() if not name.endswith("windows")}
        return kept | vars(table.windows)

    expected = dataset().handler.fetch()
    shutil.copytree(market, tmp_path / "market")
    use_provider(tmp_path / "market")
    if format_2:
        monkeypatch.setattr(Table, "__getstate__", as_format_2)
    dataset().handler.to_pickle(tmp_path / "handler.pkl", dump_all=True)
    shutil.rmtree(tmp_path / "market")

    pd.testing.assert_frame_equal(pd.read_pickle(tmp_path / "handler.pkl").fetch(), expected)
