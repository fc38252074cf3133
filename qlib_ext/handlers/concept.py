"""Alpha360 with concepts, caps, users' own daily features and a wider training universe."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from qlib_ext.errors import ConfigError, DataError
from qlib_ext.handlers.alpha360 import Alpha360
from qlib_ext.handlers.eligibility import Eligibility
from qlib_ext.handlers.table import BARS
from qlib_ext.host import options
from qlib_ext.host.expressions import reach
from qlib_ext.host.provider import current_provider


@dataclass(frozen=True)
class Additions:
    """What ``ConceptAlpha360`` adds; docs/handlers.md describes each. Any other dataset gets these defaults."""

    train_instruments: Any = None
    concepts: Literal["auto", "derived", "imported", "industry", "concepts", "holdings", "none"] = "auto"
    caps: bool | Literal["auto"] = "auto"
    features: dict[str, str] | list[str] = field(default_factory=list)


class ConceptAlpha360(Alpha360):
    """``Alpha360`` plus the options in ``Additions`` and ``Eligibility``. Stock models see only rows and columns."""

    own_arguments = tuple(options.names(Additions, Eligibility))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # A plain dictionary, so that a pickled handler outlives changes to the class of its options.
        self.additions = asdict(options.parse(type(self).__name__, Additions, kwargs))
        self._eligibility = options.parse(type(self).__name__, Eligibility, kwargs)
        super().__init__(*args, **{name: value for name, value in kwargs.items() if name not in self.own_arguments})
        if self.additions["train_instruments"] is not None:
            self.data_loader.spans(self.additions["train_instruments"], current_provider())

    def setup_data(self, init_type: str = Alpha360.IT_FIT_SEQ, **kwargs: Any) -> None:
        super().setup_data(init_type, **kwargs)
        if init_type != self.IT_LS and self.data_loader.extra and self.data_loader.reads_panel:
            for expression, values in zip(
                self.data_loader.extra.values(), self._table.series[len(BARS) :], strict=True
            ):
                if np.isnan(values).all():
                    raise DataError(f'The feature "{expression}" has no value. Check that the provider has its fields.')

    def eligibility(self) -> Eligibility:
        return self._eligibility

    def extra_series(self) -> dict[str, str]:
        features = self.additions["features"]
        named = features if isinstance(features, dict) else dict(zip(features, features, strict=True))
        for expression in named.values():
            if ahead := reach(expression)[1]:
                raise ConfigError(f'The feature "{expression}" reads {ahead} days ahead. Only a label may do that.')
        return named
