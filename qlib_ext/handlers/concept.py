"""Alpha360 with concepts, caps, users' own daily features and a wider training universe."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np
from qlib.data.dataset.loader import QlibDataLoader

from qlib_ext.data.panel import stock_blocks
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.handlers.alpha360 import Alpha360
from qlib_ext.handlers.eligibility import Eligibility
from qlib_ext.handlers.loader import PanelLoader
from qlib_ext.handlers.table import Table
from qlib_ext.host import options
from qlib_ext.host.expressions import evaluate, reach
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

    def _panel_loader(self, stock: QlibDataLoader, own: dict[str, Any]) -> PanelLoader:
        name = type(self).__name__
        additions = options.parse(name, Additions, own)
        # A plain dictionary, so that a pickled handler outlives changes to the class of its options.
        self.additions = asdict(additions)
        loader = PanelLoader(stock, _named(additions.features), options.parse(name, Eligibility, own))
        if additions.train_instruments is not None:
            loader.spans(additions.train_instruments, current_provider())  # an unknown market is refused at once
        return loader

    def setup_data(self, init_type: str = Alpha360.IT_FIT_SEQ, **kwargs: Any) -> None:
        super().setup_data(init_type, **kwargs)
        if init_type != self.IT_LS and self.data_loader.reads_panel:
            for expression in self.data_loader.extra.values():
                if not _has_value(expression, self._table):
                    raise DataError(f'The feature "{expression}" has no value. Check that the provider has its fields.')


def _has_value(expression: str, table: Table) -> bool:
    provider = current_provider()
    return any(
        not np.isnan(evaluate([expression], provider, table.stocks[part], table.days, from_start=True)).all()
        for part in (slice(1), *stock_blocks(table.stocks))  # the first stock usually settles it
    )


def _named(features: dict[str, str] | list[str]) -> dict[str, str]:
    named = features if isinstance(features, dict) else dict(zip(features, features, strict=True))
    for expression in named.values():
        if ahead := reach(expression)[1]:
            raise ConfigError(f'The feature "{expression}" reads {ahead} days ahead. Only a label may do that.')
    return named
