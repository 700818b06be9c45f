"""What users are told of how their input was read."""

import base64
import random

import numpy as np
import pytest

from streamcot.events.decoder import Decoder
from streamcot.events.profile import Profile
from streamcot.events.sample import BYTES, ROWS, Sample
from streamcot.settings.fields import Fields
from tests.events.decoded import decode, encoded, places

WORDS = [f"word{chr(97 + n // 26)}{chr(97 + n % 26)}" for n in range(100)]


def stream(count=600, **changes):
    """Clean events, a tenth of them labelled. A change gives a field, a view or a column from (draw, n, label)."""
    draw = random.Random(0)
    for n in range(count):
        label = draw.choice(["boots", "lamps", "bikes"]) if draw.random() < 0.1 else None
        meter = {"heat": round(draw.gauss(20, 2), 2), "size": draw.choice("SML"), "load": draw.choice([None, 1, 2, 3])}
        views = {
            "title": " ".join(draw.sample(WORDS, 6)),
            "image": [draw.gauss(0, 1) for _ in range(4)],
            "meter": meter,
        }
        event = {"id": n, "label": label, "time": 1.7e9 + n, "views": views}
        for name, change in changes.items():
            (event if name in event else views if name in (*views, "notes") else meter)[name] = change(draw, n, label)
        yield event


def profiled(events, cut=1000, **fields):
    profile, decoder, messages = Profile(Fields(**fields)), Decoder(Fields(**fields)), list(map(encoded, events))
    for start in range(0, len(messages), cut):
        profile.see(decoder.decode(part := messages[start : start + cut], places(len(part))))
    return profile.finish()


@pytest.mark.parametrize("cut", [7, 1000])
def test_views_columns_and_classes_are_described_and_clean_input_gets_no_warning(cut, caplog):
    events = list(stream(tags=lambda *_: ["a", "b"], rare=lambda _, n, __: {"secret": 1} if n == 5 else None))
    read = profiled(events, cut)
    lacking = np.mean([event["views"]["meter"]["load"] is None for event in events])
    assert [" ".join(line.split()) for line in read.view_lines()] == [
        '"image": a vector of 4 numbers, in 100% of the records',
        '"meter": an object, in 100% of the records',
        '"heat" number 0% missing',
        f'"load" number {lacking:.0%} missing',
        '"size" category (3 values) 0% missing',
        '"tags" tags (2 values) 0% missing',
        "and 1 that few records have",
        '"title": text, in 100% of the records',
    ]
    assert read.classes == {name: sum(e["label"] == name for e in events) for name in ("boots", "lamps", "bikes")}
    assert not caplog.records


def now_and_then(value, usual):
    return lambda draw, *_: value if draw.random() < 0.1 else usual(draw)


CASES = {
    'the class "NA"': {"label": lambda _, n, label: label or "NA"},
    'the class "Not yet reviewed"': {"label": lambda _, n, label: label or "Not yet reviewed"},
    'the class "-1"': {"label": lambda _, n, label: n % 3 if label else -1},
    '"Boots" differ only in spelling': {"label": lambda _, n, label: "Boots" if n % 100 == 0 else label},
    "most labels are fractions": {"label": lambda draw, *_: draw.random()},
    "ids keep repeating": {"id": lambda draw, *_: draw.randrange(40)},
    "look like days since 1970": {"time": lambda _, n, __: 19_800 + n // 100},
    'column "team" of view "meter" is filled only in labelled': {"team": lambda _, n, label: label},
    'column "paid" of view "meter" has other values only': {
        "paid": lambda draw, n, label: draw.random() if label else 0
    },
    'view "notes" is filled only in labelled': {"notes": lambda _, n, label: label and f"about {label}"},
    'view "title" has "': {"title": lambda draw, n, label: f"{draw.choice(WORDS)} {label or ''}"},
    'column "code" of view "meter" gives the label away': {
        "label": lambda _, n, __: n % 3,
        "code": lambda _, n, __: n % 3 * 7,
    },
    '`missing: {"heat": -999}`': {"heat": now_and_then(-999, lambda draw: draw.gauss(20, 2))},
    '`missing: {"heat": 0}`': {"heat": now_and_then(0, lambda draw: draw.gauss(20, 2))},
    '`missing: {"image": 65535}`': {"image": now_and_then([65535, 0.5], lambda draw: [draw.random(), 0.5])},
    'column "uuid" of view "meter" has another value': {"uuid": lambda draw, *_: draw.randbytes(16).hex()},
    'column "body" of view "meter" is read as categories, but looks like text': {
        "body": lambda draw, *_: " ".join(draw.sample(WORDS, 5))
    },
    'view "meter" has "tags=': {"tags": lambda draw, n, label: [*draw.sample(WORDS[:9], 2), *filter(None, [label])]},
    'view "image" has other values only': {"image": lambda draw, n, label: [draw.random(), len(label or "")]},
    '`missing: {"stars": 999}`': {"stars": now_and_then(999, lambda draw: draw.randint(1, 5))},
    '`categories: ["zip"]`': {"zip": lambda draw, *_: draw.choice(["01234", "99210", "50667"])},
    "looks like dates": {"born": lambda draw, *_: f"{draw.randint(1, 28)}/{draw.randint(1, 12)}/1990"},
    "numbers with units": {"heat": lambda draw, *_: f"{draw.gauss(20, 2):.1f} °C"},
    'column "row" of view "meter" rises': {"row": lambda _, n, __: n},
    '`categories: ["items"]`': {"items": lambda draw, *_: draw.sample(range(900), draw.randint(2, 9))},
    'view "image" is an array whose length varies': {"image": lambda draw, *_: [draw.random()] * draw.randint(2, 9)},
    'view "image" is read as words, but most of them are numbers': {
        "image": lambda draw, *_: f"1:{draw.random()} 4:{draw.random()}"
    },
    "`kind: base64`": {"image": lambda draw, *_: base64.b64encode(draw.randbytes(96)).decode()},
}


@pytest.mark.parametrize("message", CASES)
def test_what_is_ambiguous_gets_one_message(message, caplog):
    (warning,) = profiled(stream(**CASES[message]), 100).warnings
    assert message in warning.message and len(caplog.records) == 1


def test_several_stand_ins_in_one_column_are_each_named():
    events = stream(heat=lambda draw, *_: draw.choice([-888, -999, *(draw.gauss(20, 2) for _ in range(9))]))
    assert {warning.subject for warning in profiled(events).warnings} == {"meter=-888", "meter=-999"}


def test_a_placeholder_that_begins_late_is_named_at_once(caplog):
    profile = Profile(Fields())
    profile.see(decode(list(stream())))
    profile.see(decode([{"id": 1, "label": "TBD"}]))
    assert 'the class "TBD"' in caplog.text


def test_a_leak_is_found_where_the_labels_come_late():
    events = list(stream(team=lambda _, n, label: label))
    late = [{"id": event["id"], "label": event.pop("label")} for event in events]
    assert [warning.subject for warning in profiled(events + late, 300).warnings] == ["meter.team"]


def test_the_way_out_ends_the_warning():
    events = list(
        stream(
            label=lambda _, n, label: label or "NA",
            team=lambda _, n, label: label,
            heat=now_and_then(0, lambda draw: draw.gauss(20, 2)),
        )
    )
    assert not profiled(events, no_label=["NA"], ignore=["team"], missing={"heat": 0}).warnings


def test_a_misspelt_optional_field_is_named_while_the_stream_runs(caplog):
    fields = {"time": "tiem", "views": {"text": ["views.title", "bdoy"]}}
    Profile(Fields(**fields)).see(decode(list(stream()), **fields))
    assert '"bdoy", which `views.text` names' in caplog.text and '"tiem", which `time` names' in caplog.text


@pytest.mark.parametrize("width", [1, 2000])
def test_the_sample_stays_small_and_even_and_is_examined_ever_more_seldom(width):
    records, sample, looks = decode([{"id": 1, "views": {"v": [0.5] * width}}] * 200).records, Sample(), []
    for n in range(300):
        sample.add(type(records)(records.keys, np.full(200, float(n)), records.views))
        if sample.is_half_new:
            looks.append(sample.take()[0])
    last = sample.take()[0]
    assert len(looks) < 20 and 100 < len(last) <= ROWS and last.nbytes <= BYTES
    assert last.times.mean() == pytest.approx(150, abs=20)


def test_every_column_is_listed_once_even_one_of_words_and_digits():
    wide = {f"c{n}": 1 for n in range(100)}
    events = [{"id": n, "views": {"v": wide | {"claims": ["none", "1", "2 to 4", "none"][n % 4]}}} for n in range(40)]
    lines = [" ".join(line.split()) for line in profiled(events).view_lines()]
    assert len(lines) == 102 and lines[-1] == '"claims" category (2 values), but a number in 25% 0% missing'
