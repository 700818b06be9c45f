"""`run`, in any role, on a thread of this process, where its limits can be made small."""

from concurrent.futures import ThreadPoolExecutor

import confluent_kafka as rd

from streamcot.cli.serving import in_role
from streamcot.telemetry.recorder import Recorder
from tests.servers.parts import wait_for


class Running:
    def __init__(self, stack, settings):
        self.loop = in_role(settings, Recorder())
        self.outcome = stack.enter_context(ThreadPoolExecutor(1)).submit(self.loop.run)
        stack.callback(self.loop.stop)

    def until(self, condition, ready=True):
        def holds():
            assert not self.outcome.done(), self.outcome.result()
            return (
                (frame := self.loop.recorder.frame)
                and not (ready and frame.reading.waiting)
                and condition(frame.reading)
            )

        wait_for(holds, "a reading")
        return self

    def stop(self):
        self.loop.stop()
        return self.outcome.result(120)


def move_back(broker, group):
    """Reset all of a group's offsets to 0, once it has no members."""
    wait_for(lambda: not broker.admin.describe_consumer_groups([group])[group].result().members, "an empty group")
    partitions = [rd.TopicPartition(*partition, 0) for partition in broker.committed(group)]
    broker.admin.alter_consumer_group_offsets([rd.ConsumerGroupTopicPartitions(group, partitions)])[group].result()
