import gc
import sqlite3
from contextlib import closing

from mlflow import MlflowClient

from qlib_ext.host.collector import spared_under_qrun
from qlib_ext.host.store import prepare_store


def schema(path):
    with closing(sqlite3.connect(path)) as database:
        return set(database.execute("SELECT type, name FROM sqlite_master"))


def test_a_prepared_store_is_mlflows_own_and_later_writes_wait_for_the_disk(empty_store, tmp_path):
    uri = f"sqlite:///{tmp_path}/mlflow.db"

    prepare_store(uri)

    assert schema(tmp_path / "mlflow.db") == schema(empty_store)
    with MlflowClient(uri)._tracking_client.store.engine.connect() as connection:
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() > 0


def test_only_qrun_has_its_collector_changed():
    before = gc.get_threshold(), gc.get_freeze_count()

    with spared_under_qrun():
        assert gc.isenabled()

    assert gc.get_threshold() == before[0] and gc.get_freeze_count() <= before[1]
