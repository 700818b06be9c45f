import pytest
from streamcot_connectors.kafka import check

from streamcot.errors import UserError
from streamcot.settings.root import Settings
from tests.connectors.kafka.events import label, produce_records


def test_it_shows_views_labels_and_rights_and_writes_nothing(broker, library, capsys):
    topic, labels = broker.topic(2), broker.topic()
    produce_records(broker, topic, range(20))
    broker.produce(labels, [*map(label, range(5)), b"oops"])
    assert check(Settings(brokers=broker.address, topic=topic, labels_topic=labels, kafka={"client": library}))
    shown = capsys.readouterr().out
    for finding in (
        '"size": a vector of 2 numbers, in 100% of the records',
        '"title": text',
        '5, by class: "even" (3), "odd" (2)',
        f"1 like {labels}[0]@5: not valid JSON",
        f"CREATE and WRITE on topic {topic}.predictions",
        f"READ on group streamcot.{topic}",
    ):
        assert finding in shown
    assert not broker.partitions(f"{topic}.predictions") and not broker.committed(f"streamcot.{topic}")


def test_messages_that_need_a_mapping_fail_it(broker, capsys):
    topic = broker.topic()
    broker.produce(topic, [{"sku": 1, "title": "red shoe"}])
    assert not check(Settings(brokers=broker.address, topic=topic))
    assert "field mapping" in capsys.readouterr().out
    assert check(Settings(brokers=broker.address, topic=topic, id="sku", views={"text": "title"}))


@pytest.mark.parametrize("label", [None, "shoes"])
def test_rows_whose_view_was_renamed_fail_it(broker, capsys, label):
    topic = broker.topic()
    broker.produce(topic, [{"id": n, "name": "red shoes", "label": label} for n in range(5)])
    assert not check(Settings(brokers=broker.address, topic=topic, views={"text": "title"}))
    assert "`views`" in capsys.readouterr().out


def test_it_shows_columns_warnings_and_the_disk_that_default_labels_need(broker, capsys):
    topic = broker.topic()
    broker.produce(topic, [{"id": n, "time": n / 1e6, "age": n or None, "label": "N/A"} for n in range(10)])
    settings = {"views": {"seller": ["age", "cty"]}, "labels": {"default": "fine", "default_after": "P300D"}}
    assert not check(Settings(brokers=broker.address, topic=topic, **settings))
    shown = " ".join(capsys.readouterr().out.split())
    for finding in ('"age" number 0% missing', 'has had "cty"', '"N/A" (100% of the labels)', "1,000,000 records a"):
        assert finding in shown


def test_the_sample_is_bounded_in_bytes(broker, capsys, monkeypatch):
    monkeypatch.setattr("streamcot_connectors.kafka.sample.SAMPLE_BYTES", 1)
    produce_records(broker, topic := broker.topic(), range(20))
    assert check(Settings(brokers=broker.address, topic=topic))
    assert " 1 of the newest messages" in capsys.readouterr().out


def test_a_role_needs_the_fleets_topics(broker, capsys):
    topic = broker.topic()
    assert check(Settings(brokers=broker.address, topic=topic, group=topic, role="scorer"))
    shown = capsys.readouterr().out
    assert f"READ on topic {topic}.models" in shown and f"WRITE on topic {topic}.digests" in shown


def test_a_role_is_asked_for_its_own_rights_and_no_others(broker, capsys):
    topic, labels = broker.topic(), broker.topic()
    settings = {"brokers": broker.address, "topic": topic, "labels_topic": labels, "group": topic}
    assert check(Settings(**settings, role="scorer"))
    assert labels not in capsys.readouterr().out
    assert check(Settings(**settings, role="learner"))
    shown = capsys.readouterr().out
    assert f"READ on topic {topic}.models" in shown and f"WRITE on topic {topic}.models" in shown
    assert f"READ on group {topic}.learner" in shown and ".predictions" not in shown


def test_a_missing_topic_fails_it(broker, capsys):
    assert not check(Settings(brokers=broker.address, topic="misspelt"))
    assert 'topic "misspelt" does not exist' in capsys.readouterr().out


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"brokers": []}, "give --brokers"),
        ({"topic": None}, "give --topic"),
        ({"predictions_topic": "events"}, "both read and written"),
        ({"kafka": {"tls": {"ca": "missing.pem"}}}, "kafka.tls.ca: there is no file"),
    ],
)
def test_settings_that_cannot_work_are_refused(broker, keys, message):
    with pytest.raises(UserError, match=message):
        check(Settings(**{"brokers": broker.address, "topic": "events"} | keys))


def test_a_mapping_is_judged_by_the_newest_messages(broker, library, capsys):
    rows = [
        {"id": n, "title" if n < 500 else "name": "red shoes", "label": None if n % 10 else "a"} for n in range(800)
    ]
    broker.produce(topic := broker.topic(), rows)
    settings = {"brokers": broker.address, "topic": topic, "kafka": {"client": library}}
    assert not check(Settings(**settings, views={"text": "title"}))
    shown = capsys.readouterr().out
    assert "800 of the newest" in shown and 'view "text" is in none of the newest 100' in shown
    assert check(Settings(**settings, views={"text": "name"}))
    assert f"450 like {topic}[0]@499 (none among the newest 100)" in capsys.readouterr().out


def test_a_vector_of_another_width_is_listed(broker, capsys):
    broker.produce(topic := broker.topic(), [{"id": n, "views": {"v": [0.5] * (3 - (n == 7))}} for n in range(20)])
    assert check(Settings(brokers=broker.address, topic=topic))
    assert f'1 like {topic}[0]@7: view "v" has 2 numbers; earlier records had 3' in capsys.readouterr().out
