"""Putting columns on one scale, whatever their unit, skew and outliers."""

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array

CLIP = 6.0  # standard deviations
OUTLIER = 20.0  # times a column's usual large deviation; values beyond it do not set the scale
STRAIGHT = 8.0  # standard deviations over which a column that is not skewed stays nearly linear
KNEE = 0.5  # times a skewed column's mean size: beyond it the column is read as a logarithm


class Scaler(Struct, frozen=True):
    """x ↦ asinh((x − origin) · gain), then standardised and clipped. A missing value becomes the mean."""

    origin: Array  # (width,) float64, so that small changes of a large number survive
    gain: Array  # (width,) float64
    mean: Array  # (width,) float32
    precision: Array  # (width,) float32; 0 for a column that never moved

    @np.errstate(over="ignore", invalid="ignore")
    def __call__(self, values: Array) -> Array:
        scaled = arcsinh(np.multiply(values - self.origin, self.gain, out=np.empty(values.shape, np.float32)))
        scaled -= self.mean
        scaled *= self.precision
        scaled.clip(-CLIP, CLIP, out=scaled)
        scaled[np.isnan(scaled)] = 0
        return scaled


def arcsinh(values: Array) -> Array:
    """Seven times quicker than numpy's, which is vectorised only for AVX-512. Its error near 0 is 1e-7.

    It overflows beyond 1e19.
    """
    bent = np.square(values)
    bent += 1
    np.sqrt(bent, out=bent)
    bent += np.abs(values)
    return np.copysign(np.log(bent, out=bent), values, out=bent)


def fit_scaler(values: Array) -> Scaler:
    values = values.astype(np.float64).clip(-1e150, 1e150)
    known = ~np.isnan(values)
    median = _quantile(values, known, 0.5)
    deviations = np.where(known, values - median, 0)
    usual = _quantile(np.abs(deviations), deviations != 0, 0.9)
    deviations = deviations.clip(-OUTLIER * usual, OUTLIER * usual)
    values = median + deviations

    straight, straight_skew = _bend(values, median, _inverse(STRAIGHT * deviations.std(0)))
    bent, bent_skew = _bend(values, np.zeros_like(median), _inverse(KNEE * np.abs(values).mean(0)))
    skewed = (bent_skew < 0.8 * straight_skew) & (straight_skew > 0.5) & (bent.precision > 0)
    return Scaler(
        *(np.where(skewed, getattr(bent, name), getattr(straight, name)) for name in Scaler.__struct_fields__)
    )


def _bend(values: Array, origin: Array, gain: Array) -> tuple[Scaler, Array]:
    """The scaler with this origin and gain, and how skewed it leaves each column."""
    bent = arcsinh(((values - origin) * gain).astype(np.float32))
    mean = bent.mean(0)
    bent -= mean
    spread = np.sqrt((bent * bent).mean(0))
    precision = _inverse(np.where(spread > 1e-3, spread, 0))
    bent *= precision
    return Scaler(origin, gain, mean, precision), np.abs((bent * bent * bent).mean(0))


def _quantile(values: Array, among: Array, share: float) -> Array:
    """Each column's quantile over the marked entries; 0 where there are none."""
    ordered, counts = np.ascontiguousarray(np.where(among, values, np.inf).T), among.sum(0)
    ordered.sort()
    return np.where(counts > 0, ordered[np.arange(len(counts)), (share * (counts - 1)).astype(int)], 0)


def _inverse(values: Array) -> Array:
    return np.divide(1, values, out=np.zeros_like(values), where=values > np.finfo(values.dtype).tiny)
