"""The command that writes out the shipped workflows."""

from pathlib import Path
from typing import Annotated

import typer

from qlib_ext.errors import ConfigError
from qlib_ext.files import atomic

app = typer.Typer()

PACKAGE = Path(__file__).resolve().parents[1]


@app.command()
def workflows(dest: Annotated[Path, typer.Argument(help="A folder.")] = Path("workflows")) -> None:
    """Write the shipped workflows to a folder. A file that is already there is never changed."""
    dest = dest.expanduser()
    if dest.exists() and not dest.is_dir():
        raise ConfigError(f"{dest} is a file. Name a folder for the workflows.")
    written, same = 0, 0
    for source in _shipped():
        target, text = dest / source.name, source.read_bytes()
        if not target.exists():
            with atomic(target) as partial:
                partial.write_bytes(text)
            written += 1
        elif target.read_bytes() == text:
            same += 1
        else:
            typer.echo(f"Kept {target}, which differs from this release's. To get that, move it away and run again.")
    typer.echo(f"{dest}: {written} written, {same} already there. Start with: qrun {dest / 'hist_csi300.yaml'}")


def _shipped() -> list[Path]:
    """A wheel has them inside the package. An editable install leaves them beside it, at the top of the checkout."""
    return sorted(PACKAGE.glob("workflows/*.yaml")) or sorted(PACKAGE.parent.glob("workflows/*.yaml"))
