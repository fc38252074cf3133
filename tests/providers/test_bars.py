import numpy as np
import pandas as pd
import pytest

from qlib_ext.data.provider import Provider
from qlib_ext.data.simulate import simulate
from qlib_ext.errors import DataError
from qlib_ext.importers.bars import Prices, write_bars

PRICES = ["open", "high", "low", "close"]
# A two-for-one split on the third day, and a suspension on the fourth.
BAOSTOCK = """date,code,open,high,low,close,preclose,volume,amount
2020-01-02,sh.600000,20,21,19,20,19.5,1000,20100
2020-01-03,sh.600000,20,22,20,22,20,1000,21000
2020-01-06,sh.600000,11,12,11,12,11,3000,34500
2020-01-07,sh.600000,12,12,12,12,12,0,0
2020-01-08,sh.600000,12,12,11,11.4,12,2000,23000
"""
TUSHARE = """ts_code,trade_date,open,high,low,close,change,vol,amount,adj_factor
600000.SH,20200108,12,12,11,11.4,-0.6,20,23,7
600000.SH,20200106,11,12,11,12,1,30,34.5,7
600000.SH,20200103,20,22,20,22,2,10,21,3.5
600000.SH,20200102,20,21,19,20,0.5,10,20.1,3.5
399300.SZ,20200107,4000,4100,3900,4050,50,1,1,
00700.HK,20200107,400,410,390,405,5,1,1,1
"""
CHINESE = """浦发银行 日线
日期;开盘;最高;最低;收盘;前收盘;成交量(手);成交额

2020/1/2;20;21;19;20;19,5;10;20100
2020/1/3;20;22;20;22;20;10;21000
2020/1/6;11;12;11;12;11;30;34500
2020/1/7;12;12;12;12;12;0;0
2020/1/8;12;12;11;11,4;12;20;23000
数据来源:通达信
"""


@pytest.mark.parametrize(
    ("name", "content"),
    [("bars.csv", BAOSTOCK.encode()), ("bars.csv", TUSHARE.encode("utf-8-sig")), ("600000.csv", CHINESE.encode("gbk"))],
    ids=["baostock", "tushare", "spreadsheet"],
)
def test_vendors_layouts_give_the_same_adjusted_bars(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    write_bars([tmp_path], tmp_path / "data", Prices.TRADED)
    expected = {
        "close": [20, 22, 24, np.nan, 22.8],
        "vwap": [20.1, 21, 23, np.nan, 23],
        "volume": [1000, 1000, 1500, np.nan, 1000],
        "factor": [1, 1, 2, np.nan, 2],
        "change": [np.nan, 0.1, 1 / 11, np.nan, -0.05],
    }
    provider = Provider(tmp_path / "data")
    for field, values in expected.items():
        np.testing.assert_allclose(provider.series("SH600000", field)[1], values, rtol=1e-6)
    assert list(provider.spans("all")["stock"]) == ["SH000300", "SH600000"][b"399300" not in content :]


@pytest.mark.parametrize("prices", Prices)
def test_a_market_survives_the_round_trip(tmp_path, prices):
    truth = simulate(tmp_path / "source", 20, "2019-01-01", "2020-03-31")
    fields = [*PRICES, "volume", "factor"]
    panel = Provider(tmp_path / "source").read(truth.stocks, fields, truth.days)
    index = pd.MultiIndex.from_product([truth.days, truth.stocks], names=["date", "symbol"])
    table = pd.DataFrame({field: panel[field].ravel() for field in fields}, index, dtype=float).dropna()
    if prices == Prices.TRADED:
        table[PRICES] = table[PRICES].div(table["factor"], axis=0).round(2)
        table["volume"] = (table["volume"] * table["factor"]).round(-2)
    table.to_csv(tmp_path / "bars.csv")

    write_bars([tmp_path / "bars.csv"], tmp_path / "data", prices)

    provider = Provider(tmp_path / "data")
    written = provider.read(truth.stocks, fields, truth.days)
    scale = np.nanmean(written["factor"] / panel["factor"], axis=0)
    np.testing.assert_allclose(written["close"], panel["close"] * scale, rtol=1e-5)
    np.testing.assert_allclose(written["volume"], panel["volume"] / scale, rtol=1e-5)
    assert provider.corrections == ()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BAOSTOCK.replace("preclose", "other"), "each split would look like a crash"),
        (BAOSTOCK + "2020-01-08,sh.600000,12,12,11,11.5,12,2000,23000", "different bars on 2020-01-08"),
        (BAOSTOCK.replace("high", "other"), "has no high column"),
        (BAOSTOCK.replace("code", "other"), "no code in its name"),
        (BAOSTOCK.replace("2020-01-03", "soon"), 'column "date": "soon" is not a date'),
        (BAOSTOCK.replace("000,2", "000,6"), "really as traded"),
        (BAOSTOCK.replace("11.4", "inf"), 'column "close": "inf" is infinite'),
        ("date,code,open,high,low,close,volume\n2020-01-02,600000,9,9,9,9,12.000", '"12.000" could have a decimal'),
        (BAOSTOCK.splitlines()[0] + "\n", "Found no bar"),
    ],
    ids=["no factor", "conflict", "no high", "no stock", "bad date", "adjusted", "infinite", "points", "no rows"],
)
def test_bad_input_is_named_and_nothing_is_written(tmp_path, content, message):
    (path := tmp_path / "bars.csv").write_text(content)
    with pytest.raises(DataError, match=message):
        write_bars([path], tmp_path / "data", Prices.TRADED)
    assert list(tmp_path.iterdir()) == [path]
