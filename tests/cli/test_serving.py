import subprocess
import sys

from tests import streams
from tests.servers.daemon import Daemon
from tests.servers.parts import wait_for


def streamcot(*arguments):
    return subprocess.run([sys.executable, "-m", "streamcot", *arguments], capture_output=True, text=True)


def test_run_serves_a_replays_model_to_a_lone_record_and_keeps_its_directory_to_itself(tmp_path, broker):
    topic = broker.topic()
    daemon = Daemon(tmp_path, brokers=broker.address, topic=topic)
    history = streams.write(tmp_path / "history", streams.events(200, share=0.3))
    assert streamcot("replay", history, "--state", daemon.state).returncode == 0
    with daemon:
        wait_for(daemon.ready, "the daemon to be ready")
        record = {"id": "new", "views": {"size": [0, 3, 0, 0], "text": "honey hive"}}
        broker.produce(topic, [record])
        [prediction] = broker.read(f"{topic}.predictions", 1)
        assert prediction["label"] == "bee"
        second = streamcot("rollback", "1", "--state", daemon.state)
        assert second.returncode == 2 and "another streamcot is using the state" in second.stderr
        assert daemon.stop() == 0
    assert " 201 " in streamcot("snapshots", "--state", daemon.state).stdout
