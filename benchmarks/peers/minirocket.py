"""aeon's MiniRocket on one core, in a Python of its own. It fits, and then times a pass for each line that it reads.

PYTHON benchmarks/peers/minirocket.py TRAIN.tsv TEST.tsv
"""

import json
import sys
import time

import numpy as np
from aeon.transformations.collection.convolution_based import MiniRocket
from sklearn.linear_model import RidgeClassifierCV
from sklearn.preprocessing import StandardScaler


def fitted(train):
    """From the rows of a UCR file, a function from signals to their labels."""
    x = np.ascontiguousarray(train[:, None, 1:], np.float32)
    transform = MiniRocket(n_jobs=1, random_state=0).fit(x)
    scaler = StandardScaler(with_mean=False).fit(features := transform.transform(x))
    ridge = RidgeClassifierCV(alphas=np.logspace(-3, 3, 10)).fit(scaler.transform(features), train[:, 0])
    # The scaler is folded into the weights, which spares a pass over the features and scikit-learn's checks.
    weights = np.atleast_2d(ridge.coef_ / scaler.scale_).T.astype(np.float32)

    def predict(signals):
        votes = transform.transform(signals) @ weights + ridge.intercept_
        return ridge.classes_[votes.argmax(1) if votes.shape[1] > 1 else (votes[:, 0] > 0).astype(int)]

    return predict


if __name__ == "__main__":
    train, test = map(np.loadtxt, sys.argv[1:])
    predict, later = fitted(train), np.ascontiguousarray(test[:, None, 1:], np.float32)
    print(json.dumps(float(np.mean(predict(later) == test[:, 0]))), flush=True)
    for _ in sys.stdin:
        started = time.perf_counter()
        predict(later)
        print(json.dumps(time.perf_counter() - started), flush=True)
