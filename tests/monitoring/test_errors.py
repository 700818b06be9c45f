"""The detector of errors by itself."""

import numpy as np

from streamcot.learning.windows import OUTCOME
from streamcot.monitoring.detectors.errors import ErrorDetector


def judged(errors, rng, labels, error_rates):
    outcomes = np.zeros(len(labels), OUTCOME)
    outcomes["label"], outcomes["confidence"], outcomes["weight"] = labels, 0.9, 1
    outcomes["served"] = labels + (rng.random(len(labels)) < np.array(error_rates)[labels])
    errors.see(outcomes, np.full(len(labels), 0.1), np.zeros(len(labels)))
    return errors.risen


def test_errors_at_their_usual_rates_raise_nothing_even_as_the_labelled_classes_change():
    rng, errors = np.random.default_rng(0), ErrorDetector()
    shares = [0.3] * 200 + [0.02, 0.9] * 600
    assert not any(judged(errors, rng, (rng.random(20) < share).astype(int), [0.02, 0.4]) for share in shares)


def test_the_collapse_of_a_rare_class_is_seen():
    rng, errors, labels = np.random.default_rng(0), ErrorDetector(), (np.arange(200) == 0).astype(int)
    assert not any(judged(errors, rng, labels, [0.05, 0.1]) for _ in range(40))
    assert any(judged(errors, rng, labels, [0.05, 1.0]) for _ in range(12))
    assert errors.finding(["fine", "fraud"]).message.startswith("Recall of fraud is")


def test_a_few_sure_mistakes_are_no_rise_while_accuracy_is_above_what_was_expected():
    rng, errors = np.random.default_rng(0), ErrorDetector()
    for _ in range(20):
        judged(errors, rng, np.arange(40) % 2, [0.0, 0.7])
    assert not judged(errors, rng, np.r_[np.zeros(20, int), np.ones(40, int)], [0.5, 0.0])


def test_a_young_model_that_is_hardly_ever_right_has_nothing_to_lose():
    rng, errors = np.random.default_rng(0), ErrorDetector()
    assert not any(judged(errors, rng, rng.integers(300, size=20), [1.0] * 300) for _ in range(60))
