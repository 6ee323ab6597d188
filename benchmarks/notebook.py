"""Pölsterl's analysis of the veteran data on its own splits, and agreement with scikit-survival."""

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sksurv.kernels import clinical_kernel
from sksurv.svm import FastSurvivalSVM
from sksurv.util import Surv

import survscore as ss
from survscore.estimators import SurvivalSVM

DATA = ss.datasets.veteran()
X, Y = DATA.drop(columns=["time", "status"]), DATA[["time", "status"]]
DUMMIES = pd.get_dummies(X.assign(prior=X["prior"] > 0), drop_first=True).astype(float)


def search(kernel: str, x: pd.DataFrame | np.ndarray) -> None:
    splits = ShuffleSplit(200, test_size=0.5, random_state=0)
    grid = {"alpha": 2.0 ** np.arange(-12, 13, 2)}
    found = GridSearchCV(SurvivalSVM(kernel=kernel), grid, cv=splits, n_jobs=-1).fit(x, Y)
    power = np.log2(found.best_params_["alpha"])
    print(f"{kernel}: C = {found.best_score_:.4f} at alpha = 2^{power:.0f}")


def agreement() -> None:
    untied = DATA["time"] + np.linspace(0, 0.5, len(DATA))
    x, y = (DUMMIES - DUMMIES.mean()) / DUMMIES.std(), Surv.from_arrays(DATA["status"], untied)
    for ratio in (1, 0.5, 0):
        peer = FastSurvivalSVM(rank_ratio=ratio, fit_intercept=ratio < 1, tol=1e-9, max_iter=1000)
        gap = np.abs(SurvivalSVM(rank_ratio=ratio).fit(x, y).coef_ + peer.fit(x, y).coef_).max()
        print(f"rank_ratio {ratio}: coefficients differ by at most {gap:.1e}")


if __name__ == "__main__":
    search("linear", DUMMIES)
    search("precomputed", clinical_kernel(X.astype({"celltype": "category"})))
    search("clinical", X)  # learns the ranges in each training half, unlike the notebook
    agreement()
