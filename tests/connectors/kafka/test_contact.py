"""TLS, logins and rights against the real broker, and what the user is told when they are wrong."""

import base64
import json
import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from confluent_kafka import admin
from streamcot_connectors import kafka
from streamcot_connectors.kafka.client import ClientError, Trouble, security_protocol
from streamcot_connectors.kafka.contact import open_client
from streamcot_connectors.kafka.oauth import tokens_for

from streamcot.errors import UserError
from streamcot.settings.kafka import ClientSettings, Sasl
from streamcot.settings.root import Settings
from tests.servers.kafka import PASSWORD, USER
from tests.servers.parts import free_port, wait_for

TOKEN_SECONDS = 5


def login(broker, library, mechanism, password=PASSWORD, topic=None, **sasl):
    sasl |= {"mechanism": mechanism, "username": USER, "password": password}
    connection = {"client": library, "tls": {"ca": broker.certificate}, "sasl": sasl}
    return Settings(brokers=broker.sasl_address, topic=topic or broker.topic(), kafka=connection)


def assert_writes_and_reads(broker, settings, capsys):
    kafka.produce(settings, [[(b"key", b'{"id": 1, "views": {"a": [1]}, "label": "cat"}')]])
    assert kafka.check(settings) and '"cat" (1)' in capsys.readouterr().out


def unsigned_token(seconds):
    parts = {"alg": "none"}, {"sub": USER, "iat": time.time() - 1, "exp": time.time() + seconds}
    return "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


@pytest.fixture
def token_url():
    """An endpoint that grants short-lived unsigned JWTs, which the broker takes."""

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"]))
            known = self.headers["Authorization"] == "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
            granted = known and form == b"grant_type=client_credentials&audience=kafka"
            self.send_response(200 if granted else 401)
            self.end_headers()
            if not granted:
                sent = base64.b64decode(self.headers["Authorization"].split()[1]).decode()
                reason = "No audience was given" if known else f"Unknown client {sent}"
                self.wfile.write(json.dumps({"error": "access_denied", "error_description": reason}).encode())
                return
            token = unsigned_token(TOKEN_SECONDS)
            self.wfile.write(json.dumps({"access_token": token, "expires_in": TOKEN_SECONDS}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/token"
        server.shutdown()


@pytest.fixture
def briefly(monkeypatch):
    """kafka-python may see only that the broker hung up on a login, which is tried again until the time is up."""
    monkeypatch.setattr("streamcot_connectors.kafka.contact.TIMEOUT", 1)
    monkeypatch.setattr("streamcot_connectors.kafka.python_client.TIMEOUT_MS", 3000)


def test_tls_with_a_client_certificate(broker, library, capsys):
    tls = {"ca": broker.certificate, "certificate": broker.certificate, "key": broker.key}
    settings = Settings(brokers=broker.tls_address, topic=broker.topic(), kafka={"client": library, "tls": tls})
    assert_writes_and_reads(broker, settings, capsys)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_passwords(broker, library, mechanism, capsys):
    assert_writes_and_reads(broker, login(broker, library, mechanism), capsys)


def test_oauth_goes_on_after_its_token_has_expired(broker, token_url):
    def write_and_read(library):
        settings = login(broker, library, "OAUTHBEARER", token_url=token_url, audience="kafka")
        client, topic = open_client(settings.brokers, settings.kafka), settings.topic
        with closing(client.writer([topic])) as writer, closing(client.reader()) as reader:
            reader.assign({(topic, 0): 0})
            for _ in range(5 * (TOKEN_SECONDS + 1)):
                writer.send(topic, [(0, None, b"1")])
                writer.flush()
                [message] = wait_for(lambda: reader.poll(0.1, 1), "the message")
                time.sleep(0.2)
        return message.offset + 1

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(write_and_read, ["kafka-python", "confluent"])) == [5 * (TOKEN_SECONDS + 1)] * 2


def test_a_token_serves_until_it_expires_while_its_endpoint_fails(token_url, monkeypatch):
    sasl = Sasl(mechanism="OAUTHBEARER", username=USER, password=PASSWORD, token_url=token_url, audience="kafka")
    tokens = tokens_for(sasl, [], Trouble())
    token, expires = tokens.current()
    monkeypatch.setattr(f"{__name__}.PASSWORD", "changed")
    monkeypatch.setattr("streamcot_connectors.kafka.oauth.time", SimpleNamespace(time=lambda: now))
    now = expires - 1
    assert tokens.current() == (token, expires)
    now = expires
    with pytest.raises(ClientError, match="401"):
        tokens.current()


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-512", "OAUTHBEARER"])
def test_a_wrong_password_gives_one_message_without_it(broker, library, mechanism, token_url, capfd, briefly):
    with pytest.raises(UserError, match="cannot log in to Kafka") as error:
        kafka.check(login(broker, library, mechanism, "wrong-secret", token_url=token_url, audience="kafka"))
    assert "wrong-secret" not in str(error.value)
    assert capfd.readouterr() == ("", "")


def test_a_providers_reason_for_refusing_is_shown(broker, library, token_url):
    with pytest.raises(UserError, match=r"cannot log in.*401.*access_denied: No audience was given"):
        kafka.check(login(broker, library, "OAUTHBEARER", token_url=token_url))


@pytest.fixture
def aws(monkeypatch):
    """Made-up credentials, and no other source of any, so that nothing contacts AWS or a metadata address."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    files = dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"], os.devnull)
    keys = {"AWS_ACCESS_KEY_ID": "MADEUPKEY", "AWS_SECRET_ACCESS_KEY": "made-up-secret"}
    for name, value in (files | keys | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)
    return monkeypatch


def iam_login(broker, library):
    sasl = {"mechanism": "AWS_MSK_IAM", "region": "eu-west-1"}
    connection = {"client": library, "tls": {"ca": broker.certificate}, "sasl": sasl}
    return Settings(brokers=broker.sasl_address, topic=broker.topic(), kafka=connection)


def signed_by(token):
    """The credential in the signed URL that a token is."""
    query = parse_qs(urlsplit(base64.urlsafe_b64decode(token + "==").decode()).query)
    assert query["Action"] == ["kafka-cluster:Connect"] and query["X-Amz-Signature"]
    return query["X-Amz-Credential"][0]


def test_msk_logs_in_with_what_awss_signer_gives(broker, library, aws, capsys):
    """This broker takes only JWTs, so each of the signer's tokens is checked here and exchanged for one."""
    sign, signers = MSKAuthTokenProvider.generate_auth_token, set()

    def exchange(region):
        token, expires = sign(region)
        signers.add(re.sub(r"/\d{8}", "", signed_by(token)))
        return unsigned_token(900), expires

    aws.setattr(MSKAuthTokenProvider, "generate_auth_token", exchange)
    assert_writes_and_reads(broker, iam_login(broker, library), capsys)
    assert signers == {"MADEUPKEY/eu-west-1/kafka-cluster/aws4_request"}


def test_msks_own_token_reaches_the_broker_whose_refusal_is_named(broker, library, aws, briefly):
    with pytest.raises(UserError, match=r"cannot log in.*(invalid_token|socket disconnected)") as error:
        kafka.check(iam_login(broker, library))
    assert "made-up-secret" not in str(error.value)


def test_msk_without_credentials_says_so(broker, library, aws):
    aws.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(UserError, match=r"cannot log in.*no AWS credentials"):
        kafka.check(iam_login(broker, library))


def test_msk_implies_tls_and_finds_its_region_in_the_brokers_names(aws):
    settings = ClientSettings(sasl={"mechanism": "AWS_MSK_IAM"})
    assert security_protocol(settings) == "SASL_SSL"
    for name in ("b-1.shop.x1.c2.kafka.us-east-2.amazonaws.com", "boot-x.c1.kafka-serverless.us-east-2.amazonaws.com"):
        assert "/us-east-2/" in signed_by(tokens_for(settings.sasl, [f"{name}:9098"], Trouble()).current()[0])
    with pytest.raises(UserError, match=r"kafka\.sasl\.region"):
        tokens_for(settings.sasl, ["127.0.0.1:9098"], Trouble())


def test_an_untrusted_broker_is_refused(broker, library):
    with pytest.raises(UserError, match=r"certificate verify failed.*kafka\.tls"):
        kafka.check(Settings(brokers=broker.sasl_address, topic="any", kafka={"client": library, "tls": True}))


def test_an_unreachable_broker_is_named(library, monkeypatch):
    for module in ("contact", "confluent_client"):
        monkeypatch.setattr(f"streamcot_connectors.kafka.{module}.TIMEOUT", 1)
    monkeypatch.setattr("streamcot_connectors.kafka.python_client.TIMEOUT_MS", 1000)
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(UserError, match=f"cannot reach Kafka at {address}: .*(?i:refused)"):
        kafka.check(Settings(brokers=address, topic="any", kafka={"client": library}))


def test_a_missing_right_is_named(broker, library, capsys):
    topic = broker.topic()
    resource = admin.ResourceType.TOPIC, broker.topic(name=f"{topic}.predictions"), admin.ResourcePatternType.LITERAL
    only_read = admin.AclBinding(*resource, f"User:{USER}", "*", admin.AclOperation.READ, admin.AclPermissionType.ALLOW)
    broker.admin.create_acls([only_read])[only_read].result()
    wait_for(lambda: not kafka.check(login(broker, library, "PLAIN", topic=topic)), "the right to be withheld")
    assert f'may not write topic "{topic}.predictions"; grant it WRITE' in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"no.such.setting": "hunter2"}, "no.such.setting"),
        ({"fetch_min_bytes": "hunter2"}, "fetch.min.bytes"),
        ({"enable_auto_commit": True}, "streamcot sets `enable.auto.commit` itself"),
        ({"partition.assignment.strategy": "cooperative-sticky"}, "partition.assignment.strategy.*remove it"),
        ({"group.protocol": "consumer"}, "group.protocol.*remove it"),
        ({"value_deserializer": "hunter2"}, "value.deserializer"),
    ],
)
def test_a_bad_client_setting_is_named_and_its_value_is_not(broker, library, options, message):
    settings = Settings(brokers=broker.address, topic=broker.topic(), kafka={"client": library, "consumer": options})
    with pytest.raises(UserError, match=message) as error:
        kafka.check(settings)
    assert "hunter2" not in f"{error.value} {settings!r} {settings.model_dump_json()}"
