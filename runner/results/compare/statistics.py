"""Confidence intervals for many pairs of small samples at once."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

TRIM = 0.1


def trimmed(values: "pd.Series[float]", group: "pd.Series[int]") -> pd.DataFrame:
    """For each group: `center`, its trimmed mean; `error`, that mean's variance; `kept`, the values in it.

    From ten values on, a tenth is cut from each end, so that one wild process neither raises an alarm
    nor hides a regression.
    """
    inner = winsorized = groups = values.groupby(group)
    if groups.size().max() * TRIM >= 1:
        count, rank = groups.transform("size"), groups.rank(method="first")
        cut = np.floor(count * TRIM)
        inner = values.where((rank > cut) & (rank <= count - cut)).groupby(group)
        winsorized = values.clip(inner.transform("min"), inner.transform("max")).groupby(group)
    kept = inner.count()
    error = winsorized.var() * (winsorized.size() - 1) / (kept * (kept - 1))
    return pd.DataFrame({"center": inner.mean(), "error": error, "kept": kept})


def own_half_width(values: pd.DataFrame, alpha: float) -> "pd.Series[float]":
    """Half of the two-sided interval for one center, such as that of the pairs' differences."""
    width: pd.Series[float] = stdtrit(values["kept"] - 1, 1 - alpha / 2) * values["error"] ** 0.5
    return width


def half_width(base: pd.DataFrame, new: pd.DataFrame, alpha: float) -> "pd.Series[float]":
    """Half of Yuen's two-sided interval for the difference of centers. Untrimmed, that is Welch's."""
    error = base["error"] + new["error"]
    freedom = error**2 / (base["error"] ** 2 / (base["kept"] - 1) + new["error"] ** 2 / (new["kept"] - 1))
    width: pd.Series[float] = stdtrit(freedom, 1 - alpha / 2) * error**0.5
    return width.mask(error == 0, 0.0)
