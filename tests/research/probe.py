"""A linear model that imports quickly, notes each fit, and can be held in the middle of one."""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from qlib.model.base import Model


class Probe(Model):
    """Regresses on a random few of the features. It waits while the working folder has a file ``hold-SEED``."""

    def __init__(self, seed=0, columns=8, sign=1):
        self.seed, self.columns, self.sign = seed, columns, sign

    def fit(self, dataset):
        with open("fits", "a") as fits:
            print(self.seed, os.getpid(), os.getppid(), file=fits)
        while Path(f"hold-{self.seed}").exists():
            time.sleep(0.05)
        rows = dataset.prepare("train", ["feature", "label"], "learn").dropna()
        closes = [f"CLOSE{days}" for days in range(1, 21)]
        self.chosen = list(np.random.default_rng(self.seed).choice(closes, self.columns, replace=False))
        self.weights = self.sign * np.linalg.lstsq(rows["feature"][self.chosen], rows["label"].iloc[:, 0])[0]

    def predict(self, dataset):
        """As in many of Qlib's models, there is no choice of segment."""
        features = dataset.prepare("test", "feature")[self.chosen]
        return pd.Series(features.to_numpy(float) @ self.weights, features.index)


class WarmProbe(Probe):
    """Adds the weights of the fit before."""

    def fit(self, dataset, start_from=None):
        super().fit(dataset)
        self.weights += 0 if start_from is None else start_from.weights


class Dated:
    """A record with dates of its own, as ``EnhancementRecord`` has. It saves them."""

    def __init__(self, recorder, start_time, end_time):
        self.generate = lambda: recorder.save_objects(period=(start_time, end_time))
