"""The detectors by themselves, on far more records than an engine could be given."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from streamcot.events.batch import Dense, Records
from streamcot.learning.windows import OUTCOME
from streamcot.monitoring.alarms import Moment
from streamcot.monitoring.drift import Drift
from streamcot.monitoring.envelope import DAY, Envelope
from streamcot.monitoring.errors import Errors
from streamcot.monitoring.ruler import fit_ruler
from streamcot.repair.matching import translations


def dense(table):
    return Dense(np.ones(len(table), bool), table)


def episodes(windows):
    """Whether the view had moved, after each window."""
    drift, moved = Drift("k"), []
    for number, table in enumerate(windows, 1):
        records = Records(np.zeros(len(table), np.uint64), np.zeros(len(table)), {"k": dense(table)})
        drift.see(records, Moment(number * len(table)), wanders=False)
        moved.append(drift.envelope.episode is not None)
    return moved


def test_awkward_columns_and_a_tiny_shift_raise_nothing():
    rng = np.random.default_rng(0)

    def window(shift):
        shape = (128, 8)
        rare, absurd = rng.random((2, *shape))
        columns = [rng.normal(shift, 1, shape), rng.standard_cauchy(shape), rng.lognormal(0, 2, shape), np.ones(shape)]
        columns += [(rare < 0.02) * rng.lognormal(3, 2, shape), np.where(absurd < 0.002, 1e300, rare)]
        return np.hstack([*columns, np.where(rare < 0.3, np.nan, absurd), rare < 0.5])

    assert not any(episodes(window(0.1 * (number > 500)) for number in range(2000)))


def test_a_change_that_keeps_every_column_as_it_was_is_seen_in_how_they_vary_together():
    rng = np.random.default_rng(0)
    mixes = rng.normal(size=(2, 3, 24))
    mixes /= np.linalg.norm(mixes, axis=1, keepdims=True)
    moved = episodes(rng.normal(size=(128, 3)) @ mixes[number // 40] for number in range(43))
    assert moved.index(True) == 41


@settings(max_examples=50, deadline=None, derandomize=True)
@given(arrays(np.float64, (2, 16, 3), elements=st.floats(allow_infinity=False)))
def test_any_numbers_give_finite_figures(tables):
    figures, floor = fit_ruler(dense(tables[0])).measure(dense(tables[1]))
    assert np.isfinite(figures).all() and (floor > 0).all()


@pytest.mark.parametrize("seconds", [60, 3600])
@pytest.mark.parametrize("first_day", [0, 5.5])
def test_cycles_are_usual_after_a_week_and_a_fault_among_them_is_not(seconds, first_day):
    rng, envelope, starts = np.random.default_rng(0), Envelope(), set()
    for number, day in enumerate(np.arange(first_day, first_day + 17, seconds / DAY)):
        now = Moment(128 * number, day * DAY)
        figure = 2 * np.sin(2 * np.pi * day) + 2 * (day % 7 >= 5) - 3 * (day > first_day + 16)
        envelope.see(figure + rng.normal(0, 0.09, 1), 0.35, now)
        if envelope.lasted(now, 3000, 3 * DAY):
            envelope.end(usual=True)
        starts.add(envelope.episode.time / DAY - first_day if envelope.episode else 0)
    assert not [day for day in starts if 7 < day <= 16] and max(starts) > 16


def judged(errors, rng, labels, error_rates):
    verdicts = np.zeros(len(labels), OUTCOME)
    verdicts["label"], verdicts["confidence"], verdicts["weight"] = labels, 0.9, 1
    verdicts["served"] = labels + (rng.random(len(labels)) < np.array(error_rates)[labels])
    errors.see(verdicts, np.full(len(labels), 0.1), np.zeros(len(labels)))
    return errors.risen


def test_errors_at_their_usual_rates_raise_nothing_even_as_the_labelled_classes_change():
    rng, errors = np.random.default_rng(0), Errors()
    shares = [0.3] * 200 + [0.02, 0.9] * 600
    assert not any(judged(errors, rng, (rng.random(20) < share).astype(int), [0.02, 0.4]) for share in shares)


def test_the_collapse_of_a_rare_class_is_seen():
    rng, errors, labels = np.random.default_rng(0), Errors(), (np.arange(200) == 0).astype(int)
    assert not any(judged(errors, rng, labels, [0.05, 0.1]) for _ in range(40))
    assert any(judged(errors, rng, labels, [0.05, 1.0]) for _ in range(12))
    assert errors.finding(["fine", "fraud"]).message.startswith("Recall of fraud is")


@pytest.mark.parametrize("seed", range(5))
def test_a_translation_finds_columns_that_changed_place_and_unit(seed):
    rng = np.random.default_rng(seed)
    means, order, units = 2 * rng.normal(size=(5, 12)), rng.permutation(12), rng.lognormal(0, 3, 12)
    labels = rng.integers(5, size=(2, 500))
    old, new = means[labels] + rng.normal(size=(2, 500, 12))
    best = translations(None, old, np.eye(5)[labels[0]], new[:, order] * units + 7, np.eye(5)[labels[1]], reorder=True)[
        -1
    ]
    assert (best.sources == order).all()
    assert np.abs((best(dense(old), np.ones(500, bool)).values - 7) / units - old[:, order]).mean() < 0.4
