"""From a broken view on a Kafka topic to Alertmanager, the dashboard and the page, with every part real."""

import json
import math
from itertools import islice

from streamcot.demo import stream
from streamcot.telemetry.catalogue import SECTIONS
from tests.servers.daemon import Daemon
from tests.servers.parts import wait_for
from tests.servers.prometheus import CONFIG, alertmanager, prometheus
from tests.stored import ROOT

STEP = 5  # batches
PATIENCE = 100  # steps


def dashboard_queries():
    text = (ROOT / "config/grafana/dashboard.json").read_text()
    board = json.loads(text.replace("$job", "streamcot").replace("$__rate_interval", "10m").replace("$__range", "10m"))
    targets = [target for panel in board["panels"] for target in panel.get("targets", [])]
    return [target["expr"] for target in targets + board["annotations"]["list"]]


def metric_queries():
    names = {metric.name for metrics in SECTIONS.values() for metric in metrics}
    names -= {"only_class", "disk_needed_bytes", "disk_free_bytes"}
    return [f'{{__name__=~"streamcot_{name}(_count)?"}}' for name in names]


def test_a_broken_view_is_named_in_an_alert_that_later_resolves(broker, tmp_path):
    topic, batches, sent = broker.topic(), stream.messages(), 0
    # As shipped, but an alert outlasts its alarm by seconds in place of minutes.
    brief = (CONFIG / "rules.yml").read_text().replace("[4m]", "[3s]").replace("< 240", "< 3")
    (rules := tmp_path / "rules.yml").write_text(brief)
    with (
        alertmanager(tmp_path) as manager,
        Daemon(tmp_path / "daemon", brokers=broker.address, topic=topic, snapshot_seconds=2) as daemon,
        prometheus(tmp_path, [f"127.0.0.1:{daemon.port}"], rules, manager) as server,
    ):

        def feed_until(condition):
            """The stream stands still afterwards, so that a slow machine cannot miss a short alarm."""
            nonlocal sent
            for _ in range(PATIENCE):
                keys, values = zip(*(message for batch in islice(batches, STEP) for message in batch), strict=True)
                broker.produce(topic, values, keys)
                sent += STEP * stream.BATCH
                daemon.wait_for("streamcot_position_records", sent)
                if condition():
                    return
            raise AssertionError(f"still not so after {sent} records")

        def troubles(**labels):
            return daemon.metric("streamcot_alarm", **labels) + daemon.metric("streamcot_view_benched", **labels)

        def alerts(name):
            return [alert for alert in manager.firing() if alert["labels"]["alertname"] == name]

        wait_for(daemon.ready, "the daemon")
        server.wait_for("streamcot_position_records == 0")
        broker.produce(topic, [b"not JSON"])
        feed_until(lambda: sent == stream.FIRST_SWAP)
        assert not troubles()
        wait_for(lambda: alerts("StreamcotDeadLetters"), "the alert for the bad message")

        feed_until(lambda: daemon.metric("streamcot_alarm", kind="input", view="image"))
        [alert] = wait_for(lambda: alerts("StreamcotViewMoved"), "the alert")
        assert (alert["labels"]["view"], alert["labels"]["severity"]) == ("image", "warning")
        assert alert["annotations"]["summary"] == "The inputs of image have moved"
        assert alert["receivers"] == [{"name": "chat"}]
        empty = {*dashboard_queries(), *metric_queries()}

        def strike_off():
            empty.difference_update([q for q in empty if any(math.isfinite(s["value"]) for s in server.query(q))])

        strike_off()
        feed_until(lambda: not troubles(view="image"))
        wait_for(lambda: not any("view" in alert["labels"] for alert in manager.firing()), "the alerts to resolve")
        strike_off()
        assert not empty

        assert daemon.stop() == 0
        daemon.start()
        wait_for(daemon.ready, "the daemon")
        page = json.loads(daemon.get("/status.json"))
        assert page["title"] == topic and page["history"]["records"][0] < stream.FIRST_SWAP
        assert {"StreamcotViewMoved", "StreamcotDown"} <= {episode["alert"] for episode in page["past"]}
