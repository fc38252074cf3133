"""The report as a Qlib record."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from qlib.workflow.record_temp import RecordTemp
from qlib.workflow.recorder import MLflowRecorder

from qlib_ext.analysis.checks import check_number, or_none
from qlib_ext.host import artifacts
from qlib_ext.host.options import names, refuse_unknown
from qlib_ext.host.provider import current_provider
from qlib_ext.host.quiet import quieten_libraries
from qlib_ext.records.factor import FactorRecord
from qlib_ext.records.report_run import read_run, save_explanation
from qlib_ext.report import explanation, verdict
from qlib_ext.report.compose import report_page
from qlib_ext.report.findings import Findings
from qlib_ext.report.page import CONTENTS, PAGE_FILE, listed, write
from qlib_ext.report.run import Choices


class ReportRecord(RecordTemp):
    """Saves ``report/report.html`` with its charts and tables, and prints the run's summary.

    It needs only ``pred.pkl``. It follows the settings of the factor and backtest records; last, it reuses their work.

    Args:
        model: Qlib passes it, with ``dataset``. If it has ``explain``, the report shows what that returns.
        explain_days: How many of the last days it explains; see ``explanation.explain``.
        choices: ``benchmark``, ``horizon``, ``topk`` and ``n_drop``, instead of the run's own; see ``Choices``.
    """

    artifact_path = "report"

    def __init__(
        self,
        recorder: MLflowRecorder,
        model: Any = None,
        dataset: Any = None,
        explain_days: int | None = None,
        **choices: Any,
    ) -> None:
        refuse_unknown("ReportRecord", choices, [*names(Choices), "explain_days"])
        super().__init__(recorder)
        self.model, self.dataset, self.explain_days = model, dataset, or_none(explain_days)
        if self.explain_days is not None:
            check_number("explain_days", self.explain_days, least=1, whole=True)
        self.choices = Choices(**{name: or_none(value) for name, value in choices.items()})

    def generate(self, **kwargs: Any) -> None:
        quieten_libraries()
        provider = current_provider()
        run = replace(read_run(self.recorder), tables=FactorRecord(self.recorder).saved())
        if hasattr(self.model, "explain") and self.dataset is not None:
            explained = explanation.explain(self.model, self.dataset, run.predictions, self.explain_days)
            save_explanation(self.recorder, explained)
            run = replace(run, explanation=explained)
        if "provider" not in run.tags:  # so that a later report is made on the same data
            self.recorder.set_tags(provider=str(provider.root.resolve()))
        findings = Findings.of(self.choices.apply(run), provider)
        print(verdict.summary(findings, self.publish(findings)))

    def publish(self, findings: Findings) -> str:
        """Save the report in the run, in place of any earlier one, and return where its page is."""
        with tempfile.TemporaryDirectory() as scratch:
            if self.get_path(CONTENTS) in self.recorder.list_artifacts(self.artifact_path):
                earlier = listed(Path(self.recorder.download_artifact(self.get_path(CONTENTS), scratch)))
            else:
                earlier = set()
            folder = write(report_page(findings), Path(scratch, "new")).parent
            self.save(local_path=folder)
            artifacts.delete(self.recorder, self.artifact_path, earlier - listed(folder / CONTENTS))
        return f"{self.recorder.artifact_uri}/{self.get_path(PAGE_FILE)}"

    def list(self) -> list[str]:
        return [PAGE_FILE]
