"""The same table, saved as people save it."""

import gzip
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest

from qlib_ext.errors import ConfigError, DataError
from qlib_ext.importers import codes, delimited, formats, import_data

CLEAN = "股票代码,日期,总股本,名称\n600000,2020-01-31,1234567890,浦发\n000002,2020-02-03,987654321,万科\n"
EXPECTED = [("SH600000", pd.Timestamp("2020-01-31"), 1234567890), ("SZ000002", pd.Timestamp("2020-02-03"), 987654321)]


def dated(first, second):
    return CLEAN.replace("2020-01-31", first).replace("2020-02-03", second)


TEXTS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "title and footer": f"股本变动表\n日期,2020-03-01\n\n{CLEAN}\n数据来源：Wind\n",
    "padded title": f"股本变动表,,,\n,,,\n{CLEAN}",
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "repeated header": CLEAN + CLEAN,
    "short row": CLEAN.replace(",浦发", ""),
    "trailing comma": CLEAN.replace("浦发", "浦发,"),
    "zeros lost": CLEAN.replace("000002", "2"),
    "formula codes": CLEAN.replace("000002", '="000002"'),
    "thousands": CLEAN.replace("987654321", '"987,654,321"'),
    "decimal comma": CLEAN.replace(",", ";").replace("987654321", "987.654.321,00"),
    "compact dates": dated("20200131", "20200203.0"),
    "chinese dates": dated("2020年1月31日", "2020/2/3 0:00"),
    "day first": dated("31/01/2020", "03/02/2020"),
    "month first": dated("1/31/2020", "2/3/2020"),
    "serial dates": dated("43861", "43864"),
    "month names": dated("31-Jan-2020", '"Feb 3, 2020"'),
    "utc": dated("2020-01-30T16:00:00Z", "2020-02-03T00:00:00+08:00"),
}
FILES = {name: text.encode() for name, text in TEXTS.items()} | {
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "gbk", "utf-16")},
    "gzip": gzip.compress(CLEAN.encode("gbk")),
}


@pytest.mark.parametrize("variation", FILES)
def test_variations_give_the_same_rows(tmp_path, known, variation):
    (tmp_path / "export.xls").write_bytes(FILES[variation])
    import_data("shares", tmp_path / "export.xls")

    assert known("shares", "2021-01-01", "known", "total_shares") == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
def test_a_file_longer_than_the_sample_that_tells_its_encoding(load, known, monkeypatch, encoding):
    for size in range(90, 100):
        monkeypatch.setattr(formats, "SAMPLE_BYTES", size)
        load("industry", "code,industry\n" + "600000,银行银行银行\n" * 9, encoding=encoding, as_of="2020-01-02")

        assert known("industry", "2020-01-02", "industry") == [("SH600000", "银行银行银行")]


def write_workbook(path, **tabs):
    """The least that makes an xlsx: numbers, and text in place."""

    def cell(value):
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>' if isinstance(value, str) else f"<c><v>{value}</v></c>"

    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    links = "".join(f'<Relationship Id="{t}" Type="{office}/worksheet" Target="worksheets/{t}.xml"/>' for t in tabs)
    names = "".join(f'<sheet name="{tab}" r:id="{tab}"/>' for tab in tabs)
    with zipfile.ZipFile(path, "w") as book:
        root = f'<Relationship Id="book" Type="{office}/officeDocument" Target="xl/workbook.xml"/>'
        book.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{office}"><sheets>{names}</sheets></workbook>')
        for tab, rows in tabs.items():
            cells = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            book.writestr(f"xl/worksheets/{tab}.xml", f"<worksheet><sheetData>{cells}</sheetData></worksheet>")


def test_every_sheet_of_a_workbook_that_holds_the_table(tmp_path, known):
    header = ["股票代码", "日期", "总股本"]
    write_workbook(
        tmp_path / "book.xlsx",
        notes=[["Exported by me"]],
        january=[["股本"], header, [600000, 20200131, 1234567890]],
        february=[header, [2, "2020-02-03", 987654321]],
    )
    summary = import_data("shares", tmp_path / "book.xlsx")

    assert known("shares", "2021-01-01", "known", "total_shares") == EXPECTED
    assert "sheet notes is left out" in str(summary)


@pytest.mark.parametrize("index", [None, "instrument", ["datetime", "instrument"]])
@pytest.mark.parametrize("parquet", [False, True])
def test_frames_and_parquet(tmp_path, known, index, parquet):
    frame = pd.DataFrame(EXPECTED, columns=["instrument", "datetime", "total_shares"], index=[7, 7])
    frame = frame.set_index(index) if index else frame
    before = frame.copy()
    frame.to_parquet(tmp_path / "shares.parquet")
    import_data("shares", tmp_path / "shares.parquet" if parquet else frame)

    assert known("shares", "2021-01-01", "known", "total_shares") == EXPECTED
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            dated("01/02/2020", "03/02/2020").encode(),
            'row 2, column "日期": "01/02/2020" could have the day or the month',
        ),
        (("标题\n" + dated("2020-01-31", "2020-02-30")).encode(), 'row 4, column "日期": "2020-02-30" is not a date'),
        (dated("2020-01", "2020-02").encode(), "is not a date"),
        (CLEAN.replace("987654321", "many").encode(), 'row 3, column "总股本": "many" is not a number'),
        (CLEAN.replace("987654321", "-5").encode(), "row 3.*negative"),
        (CLEAN.replace("987654321", "987,654,321").encode(), "row 3 has 6 cells under 4 headers"),
        (CLEAN.replace("名称", "总股本").encode(), "two columns are named"),
        (CLEAN.splitlines()[0].encode(), "no usable rows"),
        (b"", "is empty"),
        (gzip.compress(CLEAN.encode())[:-20], "cannot be read"),
        (b"PK\x03\x04 and no more", "cannot be read"),
        (b"\x89PNG\xff\x00\xff", "is not text"),
    ],
)
def test_a_bad_file_is_named_with_its_cause_and_nothing_is_imported(tmp_path, store, content, message):
    (tmp_path / "good.csv").write_bytes(CLEAN.encode())
    (tmp_path / "bad.csv").write_bytes(content)
    files = ["bad.csv"] if "usable" in message else ["good.csv", "bad.csv"]

    with pytest.raises(DataError, match=message) as error:
        import_data("shares", *files)

    assert "bad.csv" in str(error.value) or "usable" in message
    assert store.timeline("shares") is None


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_too_large_a_file_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(formats, "MAX_BYTES", 1000)
    (tmp_path / "large").write_bytes(pack(CLEAN.encode() * 100))

    with pytest.raises(DataError, match="Split it"):
        import_data("shares", "large")


@pytest.mark.parametrize(
    "options",
    [{"unit": "percent"}, {"source": "x"}, {"columns": {"stok": "a"}}, {"as_of": "soon"}, {"provider": "nowhere"}],
)
def test_wrong_options(load, options):
    with pytest.raises(ConfigError):
        load("shares", CLEAN, **options)


def test_spellings_of_stock_codes():
    spellings = {
        "SH600000": "600000 sh600000 SH.600000 600000.SH 600000.ss 600000.XSHG SHSE.600000 1.600000 600000.0 '600000",
        "SZ000001": "1 1.0 000001 0.000001 sz.000001 000001.XSHE SZSE.000001 000001SZ ０００００１",
        "BJ430047": "430047 430047.BJ bj430047",
        "BJ920002": "920002",
        "SH688001": "688001",
        "SZ302132": "302132",
    }
    for code, texts in spellings.items():
        assert {codes.stock_code(text) for text in texts.split()} == {code}
    assert all(codes.stock_code(text).startswith(codes.HONG_KONG) for text in ("00700", "0700.HK", "HK.00700", "09988"))
    others = ("000001.SH", "399001.SZ", "900901", "200002.SZ", "510300.SH", "000001.OF", "AAPL", "0")
    assert all(codes.stock_code(text).startswith(codes.OTHER) for text in others)
    assert [codes.stock_code(text) for text in ("合计", "Total", "数据来源：Wind")] == [None] * 3


class Touch:
    """Unpickling this makes a file."""

    def __reduce__(self):
        return open, ("unpickled", "w")


@pytest.mark.parametrize("number", [int, np.int64])
def test_hists_matrix_is_read_without_running_its_pickle(tmp_path, known, number):
    matrix = np.zeros((301, 3))
    matrix[0, 2] = matrix[300, 0] = matrix[300, 1] = matrix[5, 1] = 1
    np.save("stock2concept.npy", matrix)
    np.save("index.npy", {"SZ000002": number(300), "SH600000": number(0), "SH600004": number(1), "extra": Touch()})

    with pytest.raises(DataError, match="two files together"):
        import_data("concepts", "stock2concept.npy", as_of="2020-01-02")
    with pytest.raises(DataError, match="--as-of"):
        import_data("concepts", "stock2concept.npy", "index.npy")
    import_data("concepts", "index.npy", "stock2concept.npy", as_of="2020-01-02")

    expected = [("SH600000", "hist-2"), ("SZ000002", "hist-0"), ("SZ000002", "hist-1")]
    assert known("concepts", "2020-01-02", "concept") == expected
    assert not (tmp_path / "unpickled").exists()


def test_an_index_that_does_not_fit_the_matrix_or_is_a_bare_pickle(tmp_path):
    np.save("matrix.npy", np.ones((2, 2)))
    np.save("index.npy", {"SH600000": 2})
    (tmp_path / "bare.npy").write_bytes(pickle.dumps(Touch()))

    with pytest.raises(DataError, match="2 rows"):
        import_data("concepts", "matrix.npy", "index.npy", as_of="2020-01-02")
    with pytest.raises(DataError, match="NumPy file"):
        import_data("concepts", "matrix.npy", "bare.npy", as_of="2020-01-02")
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize("name", ["café", "Société Générale", "é", "银行é"])
def test_valid_utf8_is_never_read_as_gbk(load, known, name):
    load("concepts", f"代码,概念\n600000,{name}", as_of="2020-01-02")

    assert known("concepts", "2020-01-02", "concept") == [("SH600000", name)]


@pytest.mark.parametrize("block", [64, 97, 130])
def test_line_breaks_in_quotes_may_fall_on_the_edge_of_a_block(load, known, monkeypatch, block):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block)
    rows = [f'{600000 + number},bank,"two\nlines"' for number in range(60)]
    load("industry", "\n".join(["code,industry,remark", *rows]), as_of="2020-01-02")

    assert known("industry", "2020-01-02", "industry") == [(f"SH{600000 + number}", "bank") for number in range(60)]


def test_bytes_of_another_encoding_late_in_a_file_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "SAMPLE_BYTES", 40)
    (tmp_path / "mixed.csv").write_bytes(b"code,industry\n" + b"600000,bank\n" * 9 + "600001,银行".encode("gbk"))

    with pytest.raises(DataError, match="cannot be read as CSV in utf_8"):
        import_data("industry", tmp_path / "mixed.csv", as_of="2020-01-02")
