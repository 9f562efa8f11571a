"""Work for the host, which needs no GPU."""

import numpy as np


def sort(n, kind="quicksort"):
    values = np.random.default_rng(0).random(n)
    return dict(run=lambda: np.sort(values, kind=kind), check=lambda result: (np.diff(result) >= 0).all())
