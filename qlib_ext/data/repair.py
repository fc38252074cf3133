"""A copy of a provider that stock Qlib reads correctly."""

import shutil
from pathlib import Path

from tqdm import tqdm

from qlib_ext.data.bins import SUFFIX
from qlib_ext.data.corrections import Correction
from qlib_ext.data.provider import Provider
from qlib_ext.data.writer import new_provider
from qlib_ext.errors import DataError

COPIED = ("calendars", "instruments", "financial", "side")


def repair(source: str | Path, dest: str | Path) -> tuple[Correction, ...]:
    """Write what ``Provider`` serves from ``source`` to a new or empty folder, and return what that corrected.

    Calendars, markets, financials, side data and other frequencies are copied as they are; Qlib's caches are not.
    """
    provider = Provider(source)
    if Path(dest).expanduser().resolve().is_relative_to(provider.root.resolve()):
        raise DataError(f"{dest} is within {source}, which a repair never changes. Choose a folder outside it.")
    with new_provider(dest, provider.calendar) as writer:
        for path in provider.root.iterdir():
            if path.name in COPIED:
                shutil.copytree(path, writer.root / path.name, copy_function=shutil.copyfile, dirs_exist_ok=True)
            elif path.is_file():
                shutil.copyfile(path, writer.root / path.name)
        for symbol, folder in tqdm(provider.bins.folders.items(), desc="Repairing", unit=" symbols", disable=None):
            for field in provider.bins.fields(symbol):
                writer.series(symbol, field, *provider.series(symbol, field))
            for path in Path(provider.bins.features, folder).glob("*.bin"):
                if not path.name.endswith(SUFFIX):
                    shutil.copyfile(path, writer.folder(symbol) / path.name)
    return provider.corrections
