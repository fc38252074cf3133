"""Epochs, validation, early stopping and resuming, for each seed of an ensemble."""

import copy
import itertools
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from qlib_ext.analysis.ic import rank_ic
from qlib_ext.errors import DataError, TrainingError
from qlib_ext.nn.network import Network
from qlib_ext.training.checkpoint import Checkpoint
from qlib_ext.training.cuda_graph import Replay
from qlib_ext.training.device import choose_device, working_on
from qlib_ext.training.feed import Feed
from qlib_ext.training.inference import Scorer
from qlib_ext.training.options import TrainingOptions
from qlib_ext.training.samples import Samples
from qlib_ext.training.schedule import Schedule
from qlib_ext.training.step import Step
from qlib_ext.training.targets import Targets, rank_normalised

logger = logging.getLogger(__name__)

DIVERGED = 100  # times the usual loss

Weights = dict[str, Tensor]
Listener = Callable[[int, int, dict[str, float]], None]


@dataclass
class Member:
    """One seed's fit so far: a curve with a point for each epoch, the best weights, and the last few epochs'."""

    curve: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    best: Weights = field(default_factory=dict)
    recent: list[Weights] = field(default_factory=list)


class Trainer:
    """Fits ``build``'s network on ``train``; with ``valid``, keeps the epoch with the best Rank IC on its first label.

    Args:
        settings: Whatever ``build`` depends on, as text, to tell this fit's checkpoint from others.
        initial: Weights for the seeds to start from, in turn; by default random ones.
    """

    def __init__(
        self,
        build: Callable[[], Network],
        settings: str,
        train: Samples,
        valid: Samples | None,
        options: TrainingOptions,
        initial: Sequence[Weights] = (),
    ) -> None:
        self.initial = initial
        self.build, self.options, self.device = build, options, choose_device(options.GPU)
        self.seed = int(np.random.default_rng().integers(2**31)) if options.seed is None else options.seed
        assert train.labels is not None
        self.blend = options.blend(len(train.labels))
        self.feed = Feed(train)
        self.targets = Targets(train, self.feed.universes)
        self.schedule = Schedule(self.feed.universes, train.history.shared, options)
        data = [*self.feed.buffers(), *self.targets.buffers(), *(w for start in initial for w in start.values())]
        self.scorer = None
        if valid is not None:
            valid = _thinned(valid, options)
            assert valid.labels is not None
            self.valid_labels = rank_normalised(valid.labels[0], valid.scored)
            if np.isnan(self.valid_labels).all():
                raise DataError("No validation day has two different labels inside the segment. Lengthen the segment.")
            self.scorer = Scorer(valid, options.stretch, self.device)
            data += [*self.scorer.feed.buffers(), torch.from_numpy(self.valid_labels)]
        folder = None if options.seed is None else options.checkpoint_dir
        self.checkpoint = Checkpoint(folder, repr((settings, options, self.device.type)), data)
        self.feed.to(self.device)
        self.targets.to(self.device)

    def fit(self, listener: Listener) -> list[Member]:
        """Train every seed. ``listener`` hears of each (member, epoch, point of the curve), resumed ones included."""
        saved = self.checkpoint.load() or {"members": []}
        members = [Member(**member) for member in saved["members"]]
        if members:
            logger.info("Resuming after epoch %d from %s.", len(members[-1].curve), self.checkpoint.path)
        for number, member in enumerate(members):
            for epoch, point in enumerate(member.curve):
                listener(number, epoch, point)
        with working_on(self.device):
            for number in range(max(len(members) - 1, 0), self.options.n_seeds):
                torch.manual_seed(self.seed + number)
                net = self.build()
                if self.initial:
                    net.load_state_dict(self.initial[number % len(self.initial)])
                step = Step(net.to(self.device), self.feed, self.targets, self.schedule.days, self.options)
                if number < len(members):
                    step.load_state_dict(saved["step"])
                else:
                    members.append(Member())
                self._train(members, step, listener)
        self.checkpoint.remove()
        return members

    def _train(self, members: list[Member], step: Step, listener: Listener) -> None:
        options, member, number, steps = self.options, members[-1], len(members) - 1, self.schedule.steps
        run: Callable[[Tensor], Tensor] = Replay(step) if self.device.type == "cuda" else step
        candidate = copy.deepcopy(step.average).to(self.device).eval()  # "to" packs a GRU's weights for cuDNN
        name = f"Training {number + 1}/{options.n_seeds}" if options.n_seeds > 1 else "Training"
        total, done = options.n_epochs * steps, len(member.curve) * steps
        with tqdm(desc=name, total=total, initial=done, unit="step", mininterval=1, smoothing=0.05) as bar:
            for epoch in itertools.count(len(member.curve)):
                if epoch >= options.n_epochs or epoch - member.best_epoch > options.early_stop:
                    bar.total = bar.n
                    break
                # Seeded afresh each epoch, so a resumed fit draws what an unbroken one would.
                random = np.random.default_rng([self.seed + number, epoch])
                torch.manual_seed(int(random.integers(2**31)))
                loss = torch.zeros((), device=self.device)
                for plan in self.schedule.epoch(random).to(self.device):
                    loss += run(plan)
                    bar.update()
                point = self._review(member, loss.item() / steps, step.average, candidate)
                self.checkpoint.save({"members": [vars(each) for each in members], "step": step.state_dict()})
                bar.set_postfix({name: f"{value:.4f}" for name, value in point.items()}, refresh=False)
                listener(number, epoch, point)

    def _review(self, member: Member, loss: float, average: Network, candidate: Network) -> dict[str, float]:
        """Add an epoch to ``member``: average its weights with the last few epochs', and validate them."""
        weights = {name: tensor.to("cpu", copy=True) for name, tensor in average.state_dict().items()}
        if not (loss < DIVERGED * average.usual_loss and all(tensor.isfinite().all() for tensor in weights.values())):
            self.checkpoint.remove()
            raise TrainingError(
                f"Training diverged in epoch {len(member.curve) + 1}: the loss is {loss:.3g}, and should be near "
                f"{average.usual_loss:.2g}. Lower lr (now {self.options.lr:g}), or normalise the features."
            )
        member.recent = [*member.recent, weights][-self.options.average_epochs :]
        weights = weights | {
            name: torch.stack([each[name] for each in member.recent]).mean(0)
            for name, tensor in weights.items()
            if tensor.is_floating_point()
        }
        point = {"train_loss": loss}
        if self.scorer is not None:
            candidate.load_state_dict(weights)
            daily = rank_ic(self.scorer.blended([candidate], self.blend), self.valid_labels)
            # A day with equal scores ranks nothing.
            point["valid_rank_ic"] = float(np.nansum(daily) / (~np.isnan(self.valid_labels)).any(axis=1).sum())
        if self.scorer is None or all(point["valid_rank_ic"] > earlier["valid_rank_ic"] for earlier in member.curve):
            member.best_epoch, member.best = len(member.curve), weights
        member.curve.append(point)
        return point


def _thinned(valid: Samples, options: TrainingOptions) -> Samples:
    """Every ``valid_every``-th day. Shared history would save nothing by skipping days, so it keeps them all."""
    if valid.history.shared:
        return valid
    scored = valid.scored.copy()
    scored[(np.arange(len(scored)) - scored.any(axis=1).argmax()) % options.valid_every > 0] = False
    return replace(valid, scored=scored)
