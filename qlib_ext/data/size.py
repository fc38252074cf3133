"""The one limit on the size of a job."""

import psutil

from qlib_ext.errors import DataError

MAX_CELLS = 200_000_000  # stock-days, such as 20,000 stocks over 40 years
SMALLER = "Choose a smaller market or a shorter period."


def check_size(work: str, cells: int, cell_bytes: int, remedy: str = SMALLER) -> None:
    """Refuse work on more than ``MAX_CELLS`` stock-days, or on more than the machine can hold. Call it before reading.

    Args:
        work: What is asked for, as the subject of a sentence.
        cell_bytes: The memory that each stock-day takes at the work's peak.
    """
    if cells > MAX_CELLS:
        bound = f"the limit is {MAX_CELLS:,} stock-days"
    elif cells * cell_bytes > (memory := machine_bytes()):
        bound = f"this machine has {memory / 1e9:,.1f} GB"
    else:
        return
    raise DataError(
        f"{work} would take about {cells * cell_bytes / 1e9:,.1f} GB for {cells:,} stock-days, and {bound}. {remedy}"
    )


def machine_bytes() -> int:
    """All its memory and swap, in use or not, so that the same job always gets the same answer."""
    return psutil.virtual_memory().total + psutil.swap_memory().total
