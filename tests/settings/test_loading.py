import pytest

from streamcot.errors import UserError
from streamcot.settings.loading import load

CLEAN = "brokers: a:1\ntopic: events\nlearning:\n  tau_pseudo: 0.7\n"


@pytest.fixture
def loaded(tmp_path):
    def load_text(text="", environment=None, **flags):
        path = tmp_path / "settings.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(path, environment or {}, **flags)

    return load_text


def test_flags_override_the_environment_which_overrides_the_file(loaded):
    text = "topic: file\ngroup: file\nlabels_topic: file\nlearning: {iterations: 1, tau_pseudo: 0.1}"
    environment = {"STREAMCOT_TOPIC": "env", "STREAMCOT_GROUP": "env", "STREAMCOT_LEARNING__TAU_PSEUDO": "0.9"}
    settings = loaded(text, environment, topic="flag", group=None)
    assert (settings.topic, settings.group, settings.labels_topic) == ("flag", "env", "file")
    assert (settings.learning.iterations, settings.learning.tau_pseudo) == (1, 0.9)


def test_variables_hold_lists_and_mappings(loaded):
    environment = {
        "STREAMCOT_BROKERS": "[::1]:9092,b",
        "STREAMCOT_ID": "[machine, ts]",
        "STREAMCOT_VIEWS": '{"Text": ["title", "body"]}',
        "STREAMCOT_LABELS_TOPIC": "",
    }
    settings = loaded("", environment)
    assert (settings.brokers, settings.id) == (["[::1]:9092", "b:9092"], ["machine", "ts"])
    assert settings.views["Text"].fields == ["title", "body"] and settings.labels_topic is None


def test_what_kubernetes_injects_is_harmless(loaded):
    environment = {
        "STREAMCOT_PORT": "tcp://10.0.0.11:9464",
        "STREAMCOT_PORT_9464_TCP": "tcp://10.0.0.11:9464",
        "STREAMCOT_PORT_9464_TCP_ADDR": "10.0.0.11",
        "STREAMCOT_SERVICE_HOST": "10.0.0.11",
        "STREAMCOT_SERVICE_PORT_HTTP": "9464",
        "STREAMCOT_KAFKA_PORT": "tcp://10.0.0.12:9092",
        "STREAMCOT_KAFKA_SERVICE_PORT": "9092",
    }
    assert loaded("", environment) == loaded()
    assert loaded().host == "127.0.0.1"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "---\n# Ours\n" + CLEAN + "monitoring:\n#  self_repair: false\n",
        '{"brokers": ["a:1"], "topic": "events", "learning": {"tau_pseudo": 7e-1}}',
    ],
)
def test_files_as_people_save_them(loaded, saved):
    assert loaded(saved) == loaded(CLEAN)


def test_words_that_yaml_would_change_stay_as_written(loaded):
    text = "topic: 2024\nviews: {on: no}\nkafka: {sasl: {mechanism: PLAIN, username: 1.10, password: 0123}}\n"
    settings = loaded(text + "learning: {frozen: yes}")
    assert (settings.topic, settings.views["on"].fields, settings.learning.frozen) == ("2024", ["no"], True)
    assert (settings.kafka.sasl.username, settings.kafka.sasl.password.get_secret_value()) == ("1.10", "0123")


@pytest.mark.parametrize(
    ("text", "environment", "message"),
    [
        ("topik: a", {}, r"settings.yaml: there is no setting topik; did you mean topic\?"),
        ("labels-topic: a", {}, r"did you mean labels_topic\?"),
        ("frozen: true", {}, r"did you mean learning.frozen\?"),
        ("", {"STREAMCOT_BROKER": "a"}, r"STREAMCOT_BROKER: .* did you mean STREAMCOT_BROKERS\?"),
        ("", {"STREAMCOT_LEARNING_FROZEN": "1"}, r"did you mean STREAMCOT_LEARNING__FROZEN\?"),
        ("", {"STREAMCOT_PORT": "high"}, "STREAMCOT_PORT: port: input should be a valid integer"),
        ("learning: {tau_pseudo: 7}", {}, "settings.yaml: learning.tau_pseudo: .* less than or equal to 1"),
        ("topic: a\ngroup: g\ntopic: b", {}, 'settings.yaml:3: "topic" is set twice'),
        ("learning:\n\tfrozen: true", {}, "settings.yaml:2:1: .* tab"),
        ("topic:\xa0a\ngroup: g", {}, "no-break spaces"),
        ("topic=a", {}, "`key: value`"),
        ("label: café".encode("cp1252"), {}, "save it as UTF-8"),
        ("labels: outcome", {}, "labels: this is a section, which takes the keys horizon, wait"),
        ("learning: {river: {image: tree.X}}", {}, "river.image: this is a section, .* classifier, parameters$"),
    ],
)
def test_a_mistake_is_named_with_its_place(loaded, text, environment, message):
    with pytest.raises(UserError, match=message):
        loaded(text, environment)


@pytest.mark.parametrize(
    ("text", "environment"),
    [
        ("kafka: {sasl: {password: hunter2}}", {}),
        ("kafka: {sasl: {pasword: hunter2}}", {}),
        ("kafka: {sasl: {password:hunter2}}", {}),
        ("kafka: {sasl: {password: a,hunter2}}", {}),
        ("kafka:\n  sasl:\n    password: *hunter2", {}),
        ("kafka:\n  sasl:\n    password: !hunter2", {}),
        ("kafka:\n  sasl:\n    password: {hunter2}", {}),
        ('kafka:\n  sasl:\n    password: "hunter2', {}),
        ("brokers: me:hunter2@host:9092", {}),
        ("", {"STREAMCOT_KAFKA__SASL_PASSWORD": "hunter2"}),
    ],
)
def test_no_error_repeats_a_secret(loaded, text, environment):
    with pytest.raises(UserError) as raised:
        loaded(text, environment)
    assert "hunter2" not in str(raised.value)
