"""How much of a signal is styles and industries, and how well the rest ranks."""

from collections import defaultdict

import numpy as np
import pandas as pd

from qlib_ext.analysis import ic_tables
from qlib_ext.analysis.ic import rank_ic
from qlib_ext.analysis.labels import Label
from qlib_ext.analysis.performance import mean
from qlib_ext.analysis.styles import Styles, neutralise, standardise


def style_tables(
    scores: np.ndarray, label: Label, styles: Styles, industries: np.ndarray | None
) -> dict[str, pd.DataFrame]:
    """The tables ``styles`` and ``neutral_ic``. A style with no value for any score is left out."""
    correlations, known, daily = defaultdict(list), dict.fromkeys(styles.names, 0), defaultdict(list)
    for days in styles.stretches:
        exposures, found = [], styles.on(days, np.isfinite(scores[days]))
        for name in styles.names:
            values = found.pop(name)
            known[name] += int(np.count_nonzero(np.isfinite(values)))
            correlations[name].append(rank_ic(scores[days], values))
            exposures.append(standardise(values))
        fits: dict[str, tuple[list[np.ndarray], np.ndarray | None]] = {"styles": (exposures, None)}
        if industries is not None:
            fits |= {"industries": ([], industries[days]), "styles and industries": (exposures, industries[days])}
        for name in fits:
            daily[name].append(ic_tables.daily_ic(neutralise(scores[days], *fits[name]), label.values[days]))
        del exposures, fits  # before the next stretch's are made

    scored = np.count_nonzero(np.isfinite(scores))
    rows = {
        name: {"correlation": mean(np.concatenate(correlations[name])), "coverage": count / scored}
        for name, count in known.items()
        if count
    }
    neutral = {
        name: ic_tables.summarise(pd.concat(parts), label.horizon)
        for name, parts in daily.items()
        if rows or name != "styles"
    }
    return {
        "styles": pd.DataFrame.from_dict(rows, orient="index").rename_axis("style"),
        "neutral_ic": ic_tables.table(neutral, "without"),
    }
