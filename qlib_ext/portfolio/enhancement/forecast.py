"""From scores, whose scale means nothing, to expected returns that can be set against costs and risk."""

import numpy as np
from scipy.special import ndtri

from qlib_ext.analysis.ic import ranks
from qlib_ext.analysis.styles import neutralise
from qlib_ext.portfolio.enhancement.factors import Risk
from qlib_ext.portfolio.enhancement.options import Forecast


def expected_returns(scores: np.ndarray, risk: Risk, options: Forecast) -> np.ndarray:
    """``ic * specific volatility * z`` over the horizon; 0 for a stock without a score.

    ``z`` is the normal score of a stock's rank, less the share ``neutralise`` of its fit on styles and industries.
    """
    z = ndtri((ranks(scores.astype(float)) - 0.5) / np.count_nonzero(~np.isnan(scores)))
    residual = neutralise(z[None], list(risk.exposures.styles[:, None]), risk.exposures.industry[None])[0]
    z = (1 - options.neutralise) * np.nan_to_num(z) + options.neutralise * np.nan_to_num(residual)
    return options.ic * risk.specific * options.years**0.5 * z
