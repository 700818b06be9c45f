import json

import numpy as np

from streamcot.events.batch import SERVED
from streamcot.events.output import as_lines, as_messages
from streamcot.scoring.predictions import Predictions
from streamcot.settings.output import OutputSettings

IDS = ['é"\n', ["m1", 7]]
ANSWERS = Predictions(
    classes=["shoes", 1, True],
    served=np.array([(-1, -1, 0), (1, 0, 0.7)], SERVED),
    models=np.array([0, 17]),
    probabilities=np.array([[0, 0, 0], [0.1, 0.7, 0.2]], np.float32),
    view_labels={"text": np.array([-1, 2]), "image": np.array([-1, -1])},
    estimated_accuracy=np.array([np.nan, 0.9]),
)
PLAIN = [
    {"id": IDS[0], "label": None, "confidence": 0, "model": 0},
    {"id": IDS[1], "label": 1, "confidence": 0.7, "model": 17},
]


def added(answers=ANSWERS, **settings):
    """What the settings add to each prediction."""
    settings = OutputSettings(**settings)
    lines = as_lines(IDS, answers, settings).splitlines()
    assert lines == as_messages(IDS, answers, settings)
    rows = list(map(json.loads, lines))
    assert [{name: row.pop(name) for name in PLAIN[0]} for row in rows] == PLAIN
    return rows


def test_a_prediction_has_four_fields():
    assert added() == [{}, {}]


def test_the_top_classes_come_likeliest_first():
    best = [{"label": 1, "probability": 0.7}, {"label": True, "probability": 0.2}]
    assert added(top=2) == [{"top": []}, {"top": best}]
    assert len(added(top=9)[1]["top"]) == 3


def test_all_probabilities_go_by_name():
    assert added(probabilities=True) == [{"probabilities": p} for p in ({}, {"shoes": 0.1, "1": 0.7, "true": 0.2})]


def test_a_class_that_was_merged_away_is_not_listed():
    answers = Predictions([None, 1, True], ANSWERS.served, ANSWERS.models, ANSWERS.probabilities)
    row = added(answers, top=3, probabilities=True)[1]
    assert ([chance["label"] for chance in row["top"]], list(row["probabilities"])) == ([1, True], ["1", "true"])


def test_before_any_class_is_known():
    answers = Predictions([], ANSWERS.served[:1], ANSWERS.models[:1], np.zeros((1, 0), np.float32))
    line = as_lines(IDS[:1], answers, OutputSettings(top=3, probabilities=True))
    assert json.loads(line) == PLAIN[0] | {"top": [], "probabilities": {}}


def test_explanations():
    assert added(explain=True) == [
        {"views": {}, "supervised_label": None, "estimated_accuracy": None},
        {"views": {"text": True}, "supervised_label": "shoes", "estimated_accuracy": 0.9},
    ]
