"""What all our models share: options, the fit, scoring and the stored form."""

import logging
from dataclasses import asdict, replace
from typing import Any, ClassVar

import pandas as pd
import safetensors.torch
import torch
from qlib.data.dataset import DatasetH
from qlib.model.base import Model

from qlib_ext.data.panel import row_index
from qlib_ext.errors import ConfigError, TrainingError, check_format
from qlib_ext.host import options
from qlib_ext.host.tracking import active_recorder
from qlib_ext.models.inputs.grid import Grid
from qlib_ext.models.inputs.samples import Inputs, additions_of, read_grid, scoring_samples, training_samples
from qlib_ext.models.inputs.segments import Segment
from qlib_ext.models.inputs.side import cap_coverage, concept_coverage
from qlib_ext.nn.network import Network
from qlib_ext.training.device import choose_device, working_on
from qlib_ext.training.inference import Scorer
from qlib_ext.training.loop import Trainer
from qlib_ext.training.options import TrainingOptions
from qlib_ext.training.samples import Samples

logger = logging.getLogger(__name__)

FORMAT = 1


class RankingModel(Model):
    """A network on the shared trainer. A subclass names its network and the dataclass of that network's options.

    The pickle holds only built-in types: the options, the ``Inputs`` and each seed's weights as safetensors bytes.

    Attributes:
        curves: For each seed, ``train_loss`` and ``valid_rank_ic`` by epoch.
        notes: What the fit used, as logged to the recorder's tags.
    """

    network: ClassVar[type[Network]]
    network_options: ClassVar[type]
    training_defaults: ClassVar[dict[str, Any]] = {}

    def __init__(self, **kwargs: Any) -> None:
        name, kinds = type(self).__name__, (self.network_options, TrainingOptions)
        options.refuse_unknown(name, kwargs, options.names(*kinds))
        self.format = FORMAT
        given = self.training_defaults | kwargs
        self.shape, self.training = (asdict(options.parse(name, kind, given)) for kind in kinds)
        self.inputs: dict[str, Any] = {}
        self.weights: list[bytes] = []
        self.curves: list[dict[str, list[float]]] = []
        self.notes: dict[str, str] = {}

    def __setstate__(self, state: dict) -> None:
        check_format("This model", state["format"], FORMAT)
        super().__setstate__(state)

    def side_data(self) -> tuple[bool, bool]:
        """Whether the network reads concepts, and caps."""
        return False, False

    def read_grid(
        self, dataset: Any, segment: Segment, options: TrainingOptions, shared: bool, labelled: bool, training: bool
    ) -> Grid:
        """What the network reads in one segment. A model with a history or context of its own overrides this."""
        return read_grid(dataset, segment, options, shared, labelled, training)

    def fit(
        self,
        dataset: DatasetH,
        reweighter: Any = None,
        evals_result: dict | None = None,
        start_from: "RankingModel | None" = None,
    ) -> None:
        """Train on the ``train`` segment and, if there is one, stop early on ``valid``. No test day is read.

        ``evals_result`` receives the first seed's curves under Qlib's keys, ``train`` and ``valid``.
        ``start_from`` is a fitted model of the same kind and size, whose weights replace the random initial ones.
        """
        training = TrainingOptions(**self.training)
        reads_concepts, reads_caps = self.side_data()
        concepts = reads_concepts or training.discount_common > 0
        train, inputs = training_samples(dataset, training, concepts, reads_caps, reweighter, self.read_grid)
        notes = _notes(dataset, train, inputs)
        if not reads_concepts:
            inputs = replace(inputs, concepts=[])  # only the loss had them
        initial = [] if start_from is None else self._initial_weights(start_from, inputs)
        valid = None
        if "valid" in dataset.segments:
            valid = scoring_samples(dataset, "valid", training, inputs, True, self.read_grid)
        logger.info("%s: %s.", type(self).__name__, "; ".join(f"{k.replace('_', ' ')} {v}" for k, v in notes.items()))
        if (recorder := active_recorder()) is not None:
            recorder.set_tags(**notes)

        def log(member: int, epoch: int, point: dict[str, float]) -> None:
            if recorder is not None:
                suffix = f"_seed{member}" if member else ""
                recorder.log_metrics(step=epoch, **{name + suffix: value for name, value in point.items()})

        trainer = Trainer(lambda: self._build(inputs), repr((type(self), self.shape)), train, valid, training, initial)
        members = trainer.fit(log)
        self.inputs, self.notes = asdict(inputs), notes
        self.weights = [safetensors.torch.save(member.best) for member in members]
        self.curves = [pd.DataFrame(member.curve).to_dict("list") for member in members]
        if evals_result is not None:
            evals_result.update(train=self.curves[0]["train_loss"], valid=self.curves[0].get("valid_rank_ic", []))

    def predict(self, dataset: DatasetH, segment: str | slice = "test") -> pd.Series:
        """A score for each of the segment's inference rows; higher is better. It needs no label."""
        samples, scorer, nets = self._scoring(dataset, segment)
        index = row_index(samples.days, samples.stocks, samples.scored)
        with working_on(scorer.device):
            return pd.Series(scorer.blended(nets, self._blend())[samples.scored], index, name="score")

    def _modules(self, samples: Samples, scorer: Scorer, nets: list[Any]) -> pd.DataFrame:
        """For networks with ``parts`` and their ``contributions``: each part of each score."""
        with working_on(scorer.device):
            parts = scorer.blended([net.contributions for net in nets], self._blend())
        index = row_index(samples.days, samples.stocks, samples.scored)
        return pd.DataFrame(parts[samples.scored], index, list(nets[0].parts))

    def _initial_weights(self, other: "RankingModel", inputs: Inputs) -> list[dict[str, torch.Tensor]]:
        def design(model: RankingModel, fitted: dict[str, Any]) -> tuple:
            # As options, not as stored: a model from an earlier release lacks the newer ones.
            return self.network_options(**model.shape), fitted.get("features"), fitted.get("heads")

        if type(other) is not type(self) or design(other, other.inputs) != design(self, asdict(inputs)):
            raise ConfigError(
                f"start_from must be a fitted {type(self).__name__} with the same network options, features and labels."
            )
        return [safetensors.torch.load(weights) for weights in other.weights]

    def _blend(self) -> list[float]:
        return TrainingOptions(**self.training).blend(self.inputs["heads"])

    def _build(self, inputs: Inputs) -> Network:
        return self.network(len(inputs.features), inputs.heads, self.network_options(**self.shape))

    def _scoring(self, dataset: DatasetH, segment: str | slice) -> tuple[Samples, Scorer, list[Any]]:
        if not self.weights:
            raise TrainingError(f"This {type(self).__name__} is not fitted yet. Call fit(dataset) first.")
        training, inputs = TrainingOptions(**self.training), Inputs(**self.inputs)
        # The GPU of the fit may not be on the machine that scores.
        device = choose_device(min(training.GPU, torch.cuda.device_count() - 1))
        samples = scoring_samples(dataset, segment, training, inputs, False, self.read_grid)
        with torch.random.fork_rng([]):
            nets = [self._build(inputs).to(device).eval() for _ in self.weights]
        for net, weights in zip(nets, self.weights, strict=True):
            net.load_state_dict(safetensors.torch.load(weights))
        return samples, Scorer(samples, training.stretch, device), nets


def _notes(dataset: DatasetH, train: Samples, inputs: Inputs) -> dict[str, str]:
    pool = additions_of(dataset).train_instruments
    universe = getattr(dataset.handler, "instruments", None) if pool is None else pool
    names = {
        "derived": "derived from past co-movement",
        "industry": "imported industries",
        "concepts": "imported themes",
        "holdings": "derived from fund holdings",
    }
    return {
        "history": "shared" if inputs.shared else "window",
        "train_universe": universe if isinstance(universe, str) else "custom",
        "concepts": ", ".join(names[source] for source in inputs.concepts) or "none",
        "concept_coverage": f"{concept_coverage(train.concepts, train.scored):.2f}",
        "caps": "traded price x total shares" if inputs.caps else "none (equal weights)",
        "cap_coverage": f"{cap_coverage(train.caps, train.scored):.2f}",
    }
