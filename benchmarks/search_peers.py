"""The searches that perfsweep's is measured against. Reads grids as JSON, and prints the rows that each tried."""

import json
import math
import os
import random
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import optuna
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor, kernels

#: `rows` of parameters, their noisy `speeds` (None for a crash), `tries` and `seed`.
Task = dict[str, Any]


def at_random(task: Task) -> list[int]:
    return random.Random(task["seed"]).sample(range(len(task["rows"])), task["tries"])


def tpe(task: Task) -> list[int]:
    """One at a time, each parameter by its place among its values. A layout that is absent or repeated costs no try."""
    rows, tried = {tuple(row): at for at, row in enumerate(task["rows"])}, list[int]()
    values = [sorted({*column}) for column in zip(*rows, strict=True)]
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(
        seed=task["seed"], multivariate=True, n_startup_trials=min(10, task["tries"] // 2)
    )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for _ in range(5 * task["tries"]):
        trial = study.ask()
        at = rows.get(tuple(own[trial.suggest_int(str(name), 0, len(own) - 1)] for name, own in enumerate(values)))
        study.tell(trial, 0 if at is None else task["speeds"][at] or 0)
        tried += [at] if at is not None and at not in tried else []
        if len(tried) == task["tries"]:
            break
    rest = [at for at in random.Random(task["seed"]).sample(range(len(rows)), len(rows)) if at not in tried]
    return [*tried, *rest][: task["tries"]]


def plain_process(task: Task) -> list[int]:
    """scikit-learn's regressor and classifier, four at a time, by expected improvement times the chance to fit."""
    warnings.simplefilter("ignore")
    logs, speeds = np.log2(np.maximum(task["rows"], 0.5)), np.array([each or math.nan for each in task["speeds"]])
    rows, tried = (logs - logs.min(0)) / np.maximum(np.ptp(logs, axis=0), 1), at_random(task)
    for done in range(4, task["tries"], 4):
        seen = np.array(tried[:done])
        fits = ~np.isnan(speeds[seen])
        appeal = np.random.default_rng([task["seed"], done]).random(len(rows))
        if fits.sum() > 1:
            shape = kernels.Matern([0.6] * rows.shape[1], (0.2, 5), nu=2.5)
            kernel = kernels.ConstantKernel(1, (0.1, 10)) * shape + kernels.WhiteKernel(0.03, (1e-3, 1))
            model = GaussianProcessRegressor(kernel, normalize_y=True).fit(rows[seen[fits]], speeds[seen[fits]])
            mean, spread = model.predict(rows, return_std=True)
            lead = (mean - np.nanmax(speeds[seen])) / spread
            appeal = spread * (lead * norm.cdf(lead) + norm.pdf(lead))
        if 0 < fits.sum() < done:
            kernel = 4 * kernels.Matern(0.7, nu=2.5) + 10 * kernels.DotProduct()
            appeal *= (
                GaussianProcessClassifier(kernel, optimizer=None)
                .fit(rows[seen] - 0.5, fits)
                .predict_proba(rows - 0.5)[:, 1]
            )
        appeal[seen] = -1
        tried[done : done + 4] = np.argsort(-appeal)[: min(4, task["tries"] - done)].tolist()
    return tried


if __name__ == "__main__":
    tasks = json.load(sys.stdin)
    searches = {
        "random": at_random,
        f"Optuna {optuna.__version__}, TPE": tpe,
        "scikit-learn's Gaussian processes": plain_process,
    }
    with ProcessPoolExecutor() as pool:
        json.dump({name: [*pool.map(each, tasks)] for name, each in searches.items()}, sys.stdout)
