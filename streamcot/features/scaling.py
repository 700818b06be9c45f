"""Putting columns on one scale."""

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array

CLIP = 6.0


class Scaler(Struct, frozen=True):
    centre: Array  # (width,) float64
    gain: Array  # (width,) float64; 0 for a column that never moved

    def __call__(self, values: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = ((values - self.centre) * self.gain).astype(np.float32)
        np.clip(scaled, -CLIP, CLIP, out=scaled)
        scaled[np.isnan(scaled)] = 0
        return scaled


def fit_scaler(values: Array) -> Scaler:
    values = np.ma.masked_invalid(values.astype(np.float64).clip(-1e100, 1e100))
    spread = values.std(0).filled(0)
    return Scaler(values.mean(0).filled(0), np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-12))
