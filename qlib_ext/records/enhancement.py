"""Index enhancement as a Qlib record."""

import logging
from dataclasses import asdict, replace
from typing import Any

from qlib.workflow.record_temp import RecordTemp
from qlib.workflow.recorder import Recorder

from qlib_ext.analysis.checks import or_none
from qlib_ext.analysis.factor import Tables
from qlib_ext.analysis.signal import Signal
from qlib_ext.host.artifacts import load_predictions
from qlib_ext.host.exposures import expression_styles
from qlib_ext.host.metrics import log_metrics
from qlib_ext.host.options import names, refuse_unknown
from qlib_ext.host.provider import current_provider
from qlib_ext.host.quiet import quieten_libraries
from qlib_ext.portfolio.enhancement.backtest import enhance, enhanced_days
from qlib_ext.portfolio.enhancement.options import OPTIONS, SOURCE_COSTS, SOURCE_RULES, Mandate, Terms, picked
from qlib_ext.portfolio.enhancement.universe import Universe
from qlib_ext.portfolio.options import Costs, ExchangeRules
from qlib_ext.portfolio.settings import read_exchange_rules
from qlib_ext.records.enhancement_tables import AS_CSV, FOLDER, TABLES, save_tables, saved_tables

logger = logging.getLogger(__name__)


class EnhancementRecord(RecordTemp):
    """Trades a run's ``pred.pkl`` as an enhanced index portfolio, under the exchanges' rules.

    Saves its tables in ``enhanced/`` and logs the main figures as ``enhanced.<name>``.

    Args:
        start_time: The first day of trading; by default the one after the first score.
        end_time: The last; by default that of the last score.
        account: Its value at the start, in yuan.
        start_from: What it holds then: the ``benchmark``, or ``cash``.
        skip_existing: Do nothing if the run already has the tables.
        model: Not needed. ``qrun`` offers it, with ``dataset``, to every record.
        options: ``benchmark``, ``rebalance``, and the fields of ``Limits``, ``Forecast``, ``RiskOptions``, ``Costs``
            and ``ExchangeRules``.
    """

    artifact_path = FOLDER

    def __init__(
        self,
        recorder: Recorder,
        start_time: Any = None,
        end_time: Any = None,
        account: float = Terms.account,
        start_from: str = Terms.start_from,
        skip_existing: bool = False,
        model: Any = None,
        dataset: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(recorder)
        own = ["start_time", "end_time", "account", "start_from", "skip_existing"]
        refuse_unknown("EnhancementRecord", options, [*OPTIONS, *names(Costs, ExchangeRules), *own])
        rules = read_exchange_rules(asdict(SOURCE_RULES) | picked(ExchangeRules, options), SOURCE_RULES.deal_price)
        self.terms = Terms(replace(SOURCE_COSTS, **picked(Costs, options)), rules, account, start_from)
        self.mandate = Mandate.of(options)
        self.period, self.skip_existing = (or_none(start_time), or_none(end_time)), skip_existing

    def generate(self, **kwargs: Any) -> Tables:
        quieten_libraries()
        if self.skip_existing and (saved := saved_tables(self.recorder)):
            return saved
        provider = current_provider()
        signal = Signal.of(load_predictions(self.recorder, "EnhancementRecord"), provider)
        extra = expression_styles(self.mandate.risk.exposures, provider)
        universe = Universe(provider, enhanced_days(provider, signal, *self.period), self.mandate, extra)
        enhancement = enhance(universe, signal, self.mandate, self.terms)
        for note in enhancement.notes():
            logger.info(note)
        tables = enhancement.tables
        save_tables(self.recorder, tables, provider.simulated)
        log_metrics(self.recorder, enhancement.metrics)
        return tables

    def list(self) -> list[str]:
        return [*(f"{name}.csv" for name in AS_CSV), TABLES]
