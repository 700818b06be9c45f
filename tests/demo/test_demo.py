import json
import os
import re
import signal
import socket
import subprocess
import sys
from urllib.request import urlopen

from streamcot.demo import stream

STREAMCOT = [sys.executable, "-m", "streamcot"]


def run(*arguments, **options):
    return subprocess.run([*STREAMCOT, *arguments], capture_output=True, encoding="utf-8", timeout=600, **options)


def test_the_demo_learns_breaks_recovers_and_follows_drift_though_its_port_is_busy(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        done = run("demo", "--rate", "0", "--port", str(busy.getsockname()[1]), "--report", "page.html", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "takes another" in done.stdout and "\x1b" not in done.stdout
    before, after = done.stdout.split("Fault:")
    assert "alarm raised" not in before
    assert re.search("alarm raised on image.*image is benched.*image is back", after, re.DOTALL)
    scores = re.findall(r"([\d.]+)% right; the twin ([\d.]+)%", after)
    assert len(scores) == 3 and all(float(served) > max(90, float(twin)) for served, twin in scores)
    labels = re.findall(r"^ +[\d,]+ +(\d+) ", after.split("Drift:")[1], re.MULTILINE)
    assert len(labels) == 5 and len(set(labels)) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["page.html"]


def test_the_demo_serves_metrics_and_sums_up_when_interrupted(tmp_path):
    command = [*STREAMCOT, "demo", "--port", "0", "--rate", "300"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8", env=environment) as demo:
        try:
            url = next(found[0] for line in demo.stdout if (found := re.search(r"http://\S+/metrics", line)))
            next(line for line in demo.stdout if "1,500" in line)
            with urlopen(url, timeout=120) as response:
                assert float(re.search(rb"\nstreamcot_records_total (\S+)", response.read())[1]) >= 1500
        finally:
            demo.send_signal(signal.SIGINT)
        assert "Summary" in (ending := demo.stdout.read())
    [report] = tmp_path.iterdir()
    assert ending.split()[-1] == report.resolve().as_uri() and '"state":"partial"' in report.read_text(encoding="utf-8")
    assert demo.returncode == 0


def test_generate_writes_late_labels_that_are_true():
    events = [json.loads(line) for line in run("generate", "--records", "2050").stdout.splitlines()]
    truth = [label for _, labels in stream.with_truth(2050, 0, 0) for label in labels]
    records = [event["id"] for event in events if "views" in event]
    labels = [(line, event) for line, event in enumerate(events) if "label" in event]
    assert len(set(records)) == 2050 and len(labels) > 10
    for line, event in labels:
        position = records.index(event["id"])
        assert event["label"] == truth[position] and line >= position + stream.LABEL_DELAY[0]


def test_generate_creates_and_feeds_a_topic(broker):
    done = run("generate", "--records", "300", "--brokers", broker.address, "--topic", "generated")
    assert done.returncode == 0, done.stderr
    assert {(m.key(), m.value()) for m in broker.messages("generated")} == {m for b in stream.messages(300) for m in b}
