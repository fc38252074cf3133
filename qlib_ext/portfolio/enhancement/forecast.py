"""From scores, whose scale means nothing, to expected returns that can be set against costs and risk."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from qlib_ext.analysis.ic import ranks
from qlib_ext.analysis.styles import neutralise
from qlib_ext.errors import ConfigError
from qlib_ext.portfolio.enhancement.factors import Risk
from qlib_ext.portfolio.enhancement.options import NEUTRAL_STYLES, Forecast


def neutral_styles(styles: pd.Index, options: Forecast) -> np.ndarray:
    """Which of a risk model's ``styles`` the scores have no say on. A supplied model need not have the default ones."""
    names, wanted = styles.astype(str).str.lower(), [name.lower() for name in options.neutral]
    if unknown := [name for name in wanted if name not in names and name not in NEUTRAL_STYLES]:
        raise ConfigError(f'neutral lists "{unknown[0]}", but the styles are: {", ".join(names)}.')
    return names.isin(wanted)


def expected_returns(scores: np.ndarray, risk: Risk, neutral: np.ndarray, options: Forecast) -> np.ndarray:
    """``ic * volatility * z`` over the horizon, less its fit on industries and the ``neutral`` styles; 0 if unscored.

    ``z`` is the normal score of a stock's rank. The volatility is the geometric mean of its own and the median.
    """
    scored = ~np.isnan(scores)
    if not scored.any():
        return np.zeros(len(scores))
    z = ndtri((ranks(scores.astype(float)) - 0.5) / scored.sum())
    alpha = options.ic * np.sqrt(risk.specific * np.median(risk.specific[scored]) * options.years) * z
    styles, industry = risk.exposures.styles[neutral], risk.exposures.industry
    return np.nan_to_num(neutralise(alpha[None], list(styles[:, None]), industry[None])[0])
