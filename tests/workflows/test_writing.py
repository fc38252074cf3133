"""``qlib-ext workflows``."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from qlib_ext.cli import app
from qlib_ext.errors import ConfigError

SOURCE = Path(__file__).resolve().parents[2] / "workflows"


def write(*arguments):
    return CliRunner().invoke(app, ["workflows", *arguments], catch_exceptions=False).output


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_every_workflow_is_written_as_it_is():
    assert "qrun workflows/hist_csi300.yaml" in write()
    assert contents("workflows") == contents(SOURCE)


def test_a_changed_file_is_kept_and_a_missing_one_is_put_back():
    write("my/own")
    Path("my/own/hist_csi300.yaml").write_text("mine")
    Path("my/own/hist_csi100.yaml").unlink()

    kept, total = write("my/own").splitlines()

    assert contents("my/own") == contents(SOURCE) | {"hist_csi300.yaml": b"mine"}
    assert kept.startswith("Kept my/own/hist_csi300.yaml")
    assert f"1 written, {len(contents(SOURCE)) - 2} already there" in total


def test_a_file_is_no_destination():
    Path("notes.txt").write_text("mine")

    with pytest.raises(ConfigError, match="is a file"):
        write("notes.txt")
    assert Path("notes.txt").read_text() == "mine"
