import pytest

from streamcot.errors import UserError
from streamcot.settings.changes import inheriting, shaping
from streamcot.settings.root import Settings

TRAINED = Settings(
    id="sku",
    time=None,
    views={"text": "title"},
    labels={"default": "fine", "default_after": "45 days", "ask_share": 0.1},
    learning={"iterations": 5, "frozen": True},
    output={"positive": "fraud", "threshold": 0.2, "top": 3},
    schema_registry="http://user:secret@registry",
)
SAVED = shaping(TRAINED)


def test_with_nothing_given_the_states_settings_apply_but_not_the_switches_of_its_last_run():
    settings = inheriting(Settings(topic="events"), SAVED)
    assert (settings.id, settings.time, settings.views, settings.topic) == (["sku"], None, TRAINED.views, "events")
    assert (settings.labels.default_after.days, settings.learning.iterations, settings.output.threshold) == (45, 5, 0.2)
    assert not (settings.labels.asks or settings.learning.frozen or settings.output.top or "secret" in str(SAVED))


def test_a_key_or_section_that_is_given_wins_even_at_its_default():
    settings = inheriting(Settings(id="id", labels={"default": None}, learning={"tau_agree": 0.9}), SAVED)
    assert (settings.id, settings.labels.default, settings.learning.iterations) == (["id"], None, 3)
    assert settings.views == TRAINED.views


def test_a_switch_leaves_the_rest_of_its_section_alone():
    output = inheriting(Settings(output={"explain": True}), SAVED).output
    assert (output.explain, output.positive) == (True, "fraud")


def test_a_clash_with_the_states_settings_is_named():
    with pytest.raises(UserError, match=r"the state's own .*`views`.* would give away the label"):
        inheriting(Settings(label="title"), SAVED)
