"""Holdings files as brokers and users save them."""

from pathlib import Path

import pandas as pd
import pytest

from qlib_ext.errors import DataError
from qlib_ext.importers.positions import read_positions

HELD = {"SH600000": 1200, "SZ000002": 350}
FILES = {
    "plain": "stock,shares\nSH600000,1200\nSZ000002,350\n",
    "from pandas": ",amount\n600000.SH,1200.0\n000002.SZ,350.0\n",
    "lost zeros, thousands": 'Code;Qty\n600000;"1,200"\n;\n2;350\n',
    "two accounts, one sold out": "code,volume\nsh.600000,1000\n600000.XSHG,200\nsz000002,350\n600519,0\n",
    "lots": "代码,持仓(手)\n600000,12\n000002,3.5\n",
    "ten thousands": "代码,持仓数量(万股)\n600000,0.12\n000002,0.035\n",
    "cash and a total": "stock,shares\nSH600000,1200\nSZ000002,350\nCASH,50000.25\nTotal,1550\n",
    "a broker's table": (
        "证券代码\t证券名称\t股票余额\t可用余额\t实际数量\t交易市场\n"
        '="600000"\t浦发银行\t1000\t1000\t1200\t上海A股\n="000002"\t万科A\t350\t0\t350\t深圳A股\n'
        '="510300"\t300ETF\t100\t100\t100\t上海A股\n700\t腾讯控股\t100\t100\t100\t沪港通\n\t合计\t1550\t1200\t1750\t\n'
    ),
    "a broker's text": (
        "人民币: 余额:5000.00  可用:5000.00  参考市值:21,000.00\n" + "-" * 60 + "\n\n"
        "证券代码    证券名称      证券数量    可卖数量    备注\n"
        "600000      浦发银行      1200        1000\n"
        "000002      万  科Ａ      350         350         \n"
    ),
}


def read(text, encoding="utf-8"):
    Path("holdings.xls").write_text(text, encoding=encoding)
    return read_positions("holdings.xls")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk"])
@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_each_form_gives_the_same_holdings(text, encoding):
    held = read(text, encoding)

    assert held["shares"].to_dict() == HELD
    assert held["days_held"].isna().all()


def test_other_securities_are_named(caplog):
    read(FILES["a broker's table"])

    assert "not A-shares, and are left as they are: 510300, 700." in caplog.text


def test_an_empty_account_and_days_held():
    assert read("stock,shares\n").empty
    assert read("证券代码,证券数量,持股天数\n600000,100,7\n600000,100,2\n").loc["SH600000"].tolist() == [200, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("证券代码,可用余额\n600000,100\n", "all the shares held. Its columns are: 证券代码, 可用余额"),
        ("SH600000,100\nSZ000002,200\n", 'needs a column headed "stock"'),
        ("stock,shares\nSH600000,-100\n", 'row 2, column "shares": "-100" is not a whole number'),
        ("stock,shares\nSH600000,0.25\n", "whole number"),
        ("stock,shares\nSH600000,\n", "whole number"),
        ("stock;shares\nSH600000;1.000\n", '"1.000" could have a decimal point'),
        ("stock,shares\nSH600000,many\n", 'row 2, column "shares": "many" is not a number'),
        ("stock,shares\nSH600000,100\n浦发银行,100\n", 'row 3 has shares, but "浦发银行" is not a stock code'),
        ("date,stock,shares\n2020-01-02,SH600000,100\n2020-01-03,SH600000,100\n", "several days"),
        ("", "is empty"),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(text, cause):
    with pytest.raises(DataError, match=f"holdings.xls: .*{cause}"):
        read(text)


def test_parquet_with_the_codes_as_its_index():
    pd.Series(HELD, name="shares").rename_axis("instrument").to_frame().to_parquet("holdings.parquet")

    assert read_positions("holdings.parquet")["shares"].to_dict() == HELD
