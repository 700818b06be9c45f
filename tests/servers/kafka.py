"""A real Apache Kafka broker on loopback, with the means to write and read its topics from outside streamcot.

To spare each run a broker's start, keep one up with `python -m tests.servers.kafka DIR` and set `TEST_KAFKA=DIR`.
"""

import fcntl
import hashlib
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import confluent_kafka as rd
from confluent_kafka.admin import AdminClient, NewTopic

from tests.servers.parts import free_port, require, unavailable, wait_for

POM = Path(__file__).with_name("pom.xml")
CACHE = Path(__file__).parents[2] / ".cache"
INSTALL = "install a Java 17 runtime, Maven and OpenSSL (apt install default-jre-headless maven openssl)"
LIGHT_JVM = ["-Xms384m", "-Xmx384m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
LIGHT_JVM += ["-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"]  # It starts sooner.
USER, PASSWORD = "alice", "correct-horse"
CLUSTER = "streamcotTestsCluster0"
SECURITY = "org.apache.kafka.common.security"

PROPERTIES = """
node.id=1
process.roles=broker,controller
log.dirs={directory}/logs
listeners=OPEN://{address},TLS://{tls_address},SASL://{sasl_address},CONTROLLER://{controller}
listener.security.protocol.map=OPEN:PLAINTEXT,TLS:SSL,SASL:SASL_SSL,CONTROLLER:PLAINTEXT
inter.broker.listener.name=OPEN
controller.listener.names=CONTROLLER
controller.quorum.voters=1@{controller}

auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
num.network.threads=1
num.io.threads=2
background.threads=2
log.cleaner.dedupe.buffer.size=2000000
log.index.size.max.bytes=100000
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000

ssl.keystore.type=PEM
ssl.keystore.location={directory}/identity.pem
ssl.truststore.type=PEM
ssl.truststore.location={certificate}
listener.name.tls.ssl.client.auth=required
listener.name.sasl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl.plain.sasl.jaas.config={security}.plain.PlainLoginModule required user_{user}="{password}";
listener.name.sasl.scram-sha-512.sasl.jaas.config={security}.scram.ScramLoginModule required;
listener.name.sasl.oauthbearer.sasl.jaas.config={security}.oauthbearer.OAuthBearerLoginModule required \
    unsecuredLoginStringClaim_sub="broker";
listener.name.sasl.oauthbearer.connections.max.reauth.ms=3600000
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS
"""

SECOND_BROKER = """
node.id=2
process.roles=broker
log.dirs={logs}
listeners=OPEN://127.0.0.1:{port}
"""


def jars():
    """The folder of Kafka's jars, which Maven fetches once."""
    folder = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
    with POM.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Maven does not lock its own cache.
        if not folder.exists():
            CACHE.mkdir(exist_ok=True)
            partial = Path(tempfile.mkdtemp(dir=CACHE))
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
            command = [require("mvn", INSTALL), "-q", "-B", "-f", POM, goal, f"-DoutputDirectory={partial}"]
            maven = subprocess.run(command, capture_output=True, text=True)
            if maven.returncode:
                unavailable(f"Maven could not fetch Kafka from Maven Central: {maven.stdout[:300]}")
            partial.rename(folder)
    return folder


class Broker:
    """`address` is open to all, `tls_address` asks for a client certificate and `sasl_address` for a login."""

    def __init__(self, directory):
        self.directory = directory
        self.address, self.tls_address, self.sasl_address = (directory / "addresses").read_text().split()
        self.certificate, self.key = directory / "certificate.pem", directory / "key.pem"
        self._config = {"bootstrap.servers": self.address, "log_level": 0, "reconnect.backoff.max.ms": 200}

    def connect(self):
        self.admin = AdminClient(self._config)
        self._producer = rd.Producer(self._config | {"enable.idempotence": True, "partitioner": "murmur2_random"})
        wait_for(lambda: self.admin.list_topics(timeout=120).brokers, "the broker to serve")

    def down(self):
        unavailable("this test stops the broker, which it cannot do to a shared one: unset TEST_KAFKA")

    def topic(self, partitions=1, name=None, config=None, replicas=1):
        """Create a topic and give its name."""
        name = name or f"topic-{uuid.uuid4().hex[:8]}"
        self.admin.create_topics([NewTopic(name, partitions, replicas, config=config or {})])[name].result()
        wait_for(lambda: self.partitions(name), f"topic {name}")
        return name

    def partitions(self, topic):
        """A topic's partition numbers; none if it does not exist."""
        return sorted(self.admin.list_topics(topic, timeout=120).topics[topic].partitions)

    def produce(self, topic, values, keys=None, **options):
        """Write values, as JSON unless they are bytes or None, and wait until the broker has them."""
        failures = []
        for value, key in zip(values, keys or itertools.repeat(None), strict=False):
            data = value if isinstance(value, bytes | None) else json.dumps(value)
            self._producer.produce(topic, data, key, on_delivery=lambda error, _: failures.append(error), **options)
            if len(self._producer) > 50_000:
                self._producer.flush(120)
        assert self._producer.flush(120) == 0 and not any(failures)

    def consumer(self, topic):
        """A consumer of committed messages, at the beginning of a topic."""
        wait_for(lambda: self.partitions(topic), f"topic {topic}")
        options = {"group.id": uuid.uuid4().hex, "enable.auto.commit": False, "enable.partition.eof": True}
        consumer = rd.Consumer(self._config | options | {"fetch.wait.max.ms": 50, "fetch.queue.backoff.ms": 10})
        consumer.assign([rd.TopicPartition(topic, p, rd.OFFSET_BEGINNING) for p in self.partitions(topic)])
        return consumer

    def messages(self, topic, count=0, seconds=120):
        """All of a topic's committed messages, as confluent-kafka gives them, once there are at least `count`."""
        consumer, found = self.consumer(topic), []
        unfinished, deadline = set(self.partitions(topic)), time.monotonic() + seconds
        try:
            while unfinished or len(found) < count:
                assert time.monotonic() < deadline, f"{topic} has {len(found)} of {count} messages"
                for message in consumer.consume(10_000, 0.05):
                    if not message.error():
                        found.append(message)
                    elif message.error().code() == rd.KafkaError._PARTITION_EOF:
                        unfinished.discard(message.partition())
        finally:
            consumer.close()
        return found

    def read(self, topic, count=0, seconds=120):
        """The same messages' values, decoded from JSON."""
        return [json.loads(message.value()) for message in self.messages(topic, count, seconds)]

    def committed(self, group):
        """A group's committed offsets, by topic and partition."""
        request = [rd.ConsumerGroupTopicPartitions(group)]
        found = self.admin.list_consumer_group_offsets(request)[group].result().topic_partitions
        return {(p.topic, p.partition): p.offset for p in found}


class OwnBroker(Broker):
    """A broker that this process starts and stops."""

    def __init__(self, directory):
        *addresses, controller = (f"127.0.0.1:{free_port()}" for _ in range(4))
        (directory / "addresses").write_text(" ".join(addresses))
        super().__init__(directory)
        self._properties = directory / "server.properties"
        self._properties.write_text(
            PROPERTIES.format(**vars(self), controller=controller, security=SECURITY, user=USER, password=PASSWORD)
        )
        self._java = [require("java", INSTALL), *LIGHT_JVM, "-cp", f"{jars()}/*"]
        self._java.append("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
        self._make_certificate()
        scram = f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"
        arguments = ["format", "-t", CLUSTER, "-c", self._properties, "--add-scram", scram]
        subprocess.run([*self._java, "kafka.tools.StorageTool", *arguments], check=True, capture_output=True)

    def _make_certificate(self):
        """One self-signed certificate serves as the authority, the broker's and the clients'."""
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split()  # noqa: SIM905
        command = [require("openssl", INSTALL), *request, "-keyout", self.key, "-out", self.certificate]
        subprocess.run(command, check=True, capture_output=True)
        (self.directory / "identity.pem").write_text(self.key.read_text() + self.certificate.read_text())

    def start(self):
        with (self.directory / "broker.log").open("a") as log:
            self.process = subprocess.Popen([*self._java, "kafka.Kafka", self._properties], stdout=log, stderr=log)
        wait_for(self._listening, "the broker to listen")
        self.connect()

    def _listening(self):
        assert self.process.poll() is None, (self.directory / "broker.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(self.address.split(":")[1]))) == 0

    def stop(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def with_a_second(self):
        """Add a broker, number 2, to the cluster. No other test should use the cluster afterwards."""
        logs, properties = self.directory / "second", self.directory / "second.properties"
        logs.mkdir()
        (logs / "meta.properties").write_text(f"version=1\nnode.id=2\ncluster.id={CLUSTER}\n")
        properties.write_text(self._properties.read_text() + SECOND_BROKER.format(logs=logs, port=free_port()))
        command = [*self._java, "kafka.Kafka", properties]
        with (
            (self.directory / "second.log").open("w") as log,
            subprocess.Popen(command, stdout=log, stderr=log) as second,
        ):
            try:
                wait_for(lambda: len(self.admin.list_topics(timeout=120).brokers) == 2, "the second broker")
                yield self
            finally:
                second.kill()

    @contextmanager
    def down(self):
        """Kill the broker, and start it again afterwards."""
        self.stop()
        try:
            yield
        finally:
            self.start()


@contextmanager
def started(directory):
    broker = OwnBroker(Path(directory))
    try:
        broker.start()
        yield broker
    finally:
        broker.stop()


@contextmanager
def kafka():
    """The broker that `TEST_KAFKA` names, or else a new one."""
    if shared := os.environ.get("TEST_KAFKA"):
        broker = Broker(Path(shared))
        broker.connect()
        yield broker
    else:
        with tempfile.TemporaryDirectory(prefix="kafka-") as directory, started(directory) as broker:
            yield broker


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    Path(sys.argv[1]).mkdir(parents=True)
    with suppress(KeyboardInterrupt), started(Path(sys.argv[1]).resolve()) as running:
        print(f"Kafka is at {running.address}", flush=True)
        running.process.wait()
