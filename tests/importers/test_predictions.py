import numpy as np
import pandas as pd
import pytest

from qlib_ext.errors import DataError
from qlib_ext.importers import delimited
from qlib_ext.importers.predictions import read_predictions

INDEX = pd.MultiIndex.from_product(
    [pd.to_datetime(["2020-01-02", "2020-01-13"]), ["SH600000", "SZ000001"]], names=["datetime", "instrument"]
)
SCORES = pd.Series([0.25, -1.5, 0.125, 2.0], INDEX, name="score")

SAVED = {
    "pred.pkl": lambda path: SCORES.astype("float32").to_frame().to_pickle(path),
    "unnamed.pkl": lambda path: SCORES.rename(None).swaplevel().to_pickle(path),
    "pred.parquet": lambda path: SCORES.to_frame().assign(label=1).to_parquet(path),
    "pred.csv.gz": lambda path: SCORES.rename(None).to_csv(path),
    "counted.csv": lambda path: SCORES.rename("lgb").reset_index().to_csv(path),
    "european.csv": lambda path: SCORES.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "stocks_across.csv": lambda path: SCORES.unstack().assign(SZ000002=np.nan).to_csv(path),
    "dates_across.csv": lambda path: SCORES.unstack(0).to_csv(path),
    "wide.pkl": lambda path: SCORES.unstack().to_pickle(path),
    "chinese.csv": lambda path: path.write_text(
        "模型打分\n\n交易日期,股票代码,股票名称,得分\n20200113,1,平安银行,2\n20200113,600000.SH,浦发银行,0.125\n\n"
        "2020/1/2,sz.000001,平安银行,-1.5\n2020/1/2,600000,浦发银行,0.25\n数据来源：自建,,,\n",
        "gbk",
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_scores(tmp_path, name):
    SAVED[name](tmp_path / name)

    assert list(read_predictions(tmp_path / name).items()) == list(SCORES.items())


def test_indices_keep_their_codes_and_blank_scores_stay(tmp_path):
    (tmp_path / "p.csv").write_text("date,code,a,b\n2020-01-02,000300.SH,1,3\n2020-01-02,000001.SZ,2,\n")

    scores = read_predictions(tmp_path / "p.csv", column="b")

    assert scores.index.get_level_values("instrument").tolist() == ["SH000300", "SZ000001"]
    np.testing.assert_array_equal(scores, [3, np.nan])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.csv", None, "not a file"),
        ("p.csv", "datetime,instrument,score\n", "no predictions"),
        ("p.csv", "when,what,score\n2020-01-02,SH600000,1\n", "named datetime.*when, what"),
        ("p.csv", "date,stock,a,b\n2020-01-02,SH600000,1,2\n", 'no column "score".*a, b'),
        ("p.csv", "date,stock,score\n01/02/2020,SH600000,1\n", "row 2.*day or the month first"),
        ("p.csv", "date,stock,score\n2020-01-02,SH600000,1\n,SH600001,1\n", "row 3 has no date"),
        ("p.csv", "date,stock,score\n2020-01-02,SH600000,1\n2020-01-02,SH600001,buy\n", 'row 3, column "score": "buy"'),
        ("p.pkl", "date,stock,score\n", "cannot be unpickled"),
    ],
)
def test_an_unreadable_file_names_its_fault(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_text(content)

    with pytest.raises(DataError, match=f"{name}: .*{message}"):
        read_predictions(tmp_path / name)


def test_a_typographic_minus_is_a_minus(tmp_path):
    (tmp_path / "p.csv").write_text("date,stock,score\n2020-01-02,SH600000,\N{MINUS SIGN}0.5\n", encoding="utf-8")

    assert read_predictions(tmp_path / "p.csv").tolist() == [-0.5]


@pytest.mark.parametrize(("title", "mark"), [("", "."), ("My scores\n", "."), ("", ",")])
def test_scores_that_never_repeat_are_read_over_many_blocks(tmp_path, monkeypatch, title, mark):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    scores = [*np.random.default_rng(0).normal(size=49).tolist(), np.nan]
    rows = [f"2020-01-02;SH6000{row:02};{score}".removesuffix("nan") for row, score in enumerate(scores)]
    text = title + "\n".join(["date;stock;score", *rows]).replace(".", mark)
    (tmp_path / "p.csv").write_text(text)
    (tmp_path / "q.csv").write_text(text + "buy")

    np.testing.assert_array_equal(read_predictions(tmp_path / "p.csv"), scores)
    with pytest.raises(DataError, match=f'row {51 + bool(title)}, column "score": "buy"'):
        read_predictions(tmp_path / "q.csv")
