"""The newest messages of the input topics, and whether those of views are partitioned as their records are."""

import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing

from streamcot.errors import UserError
from streamcot_connectors.kafka.client import TIMEOUT, Client, Message
from streamcot_connectors.kafka.decoding import Decoders
from streamcot_connectors.kafka.topics import Names
from streamcot_connectors.kafka.watch import Survey

SAMPLE, SAMPLE_BYTES = 1000, 16 << 20
"""Of each topic's newest messages, at most."""

NEWEST = 100
"""Of those, the ones that show what the producer sends now."""

MISPLACED = 0.1
"""The share of ids that may be in other partitions, as from before partitions were added. Another hash moves half."""

ADVICE = "Give both topics the same number of partitions, and their producers the same keys and partitioner"


def sample(client: Client, found: Survey) -> list[Message]:
    """Oldest first. The newest are read first, so that the limit in bytes does not leave them out."""
    shares = Counter(topic for (topic, number), end in found.end.items() if end > found.first[topic, number])
    messages: list[Message] = []
    sizes, ends = Counter[str](), {p: end for p, end in found.end.items() if end > found.first[p]}
    with closing(client.reader()) as reader:
        deadline = time.monotonic() + TIMEOUT
        for count in (NEWEST, SAMPLE):
            starts = {p: max(found.first[p], found.end[p] - max(count // shares[p[0]], 10)) for p in ends}
            if unread := {p: at for p, at in starts.items() if at < ends[p] and sizes[p[0]] < SAMPLE_BYTES}:
                reader.assign(unread)
            while unread and time.monotonic() < deadline:
                for message in reader.poll(0.2, SAMPLE):
                    if message.offset < ends[message.topic, message.partition] and sizes[message.topic] < SAMPLE_BYTES:
                        messages.append(message)
                        sizes[message.topic] += len(message.value or b"")
                unread = {p: offset for p, offset in unread.items() if sizes[p[0]] < SAMPLE_BYTES}
                positions = reader.positions(unread)
                unread = {p: offset for p, offset in unread.items() if positions.get(p, offset) < ends[p]}
            ends = starts
    return sorted(messages, key=lambda message: (message.time, message.offset))


def require_alike(names: Names, found: Survey, messages: Sequence[Message], decoders: Decoders) -> None:
    """Equal counts of partitions prove nothing, since clients hash keys differently. So look where the ids are."""
    count, records = found.topics[names.records].partitions, by_id(decoders, names.records, messages)
    for topic in names.lookups:
        views = by_id(decoders, topic, messages)
        shared = [views[key].partition == records[key].partition for key in views.keys() & records.keys()]
        ours, theirs = _partitioners(records.values(), count), _partitioners(views.values(), count)
        if found.topics[topic].partitions != count:
            reason = f"they have {count} and {found.topics[topic].partitions} partitions"
        elif ours and theirs and not ours & theirs:
            reason = f"the first has its keys hashed by {min(ours)}, and the second by {min(theirs)}"
        elif shared.count(False) > MISPLACED * len(shared):
            reason = f"{shared.count(False)} of {len(shared)} sampled ids are in different partitions"
        else:
            continue
        raise UserError(f'topics "{names.records}" and "{topic}" are not partitioned alike: {reason}. {ADVICE}')


def by_id(decoders: Decoders, topic: str, messages: Sequence[Message]) -> dict[int, Message]:
    own = [message for message in messages if message.topic == topic]
    return {key: message for key, message in zip(decoders.identify(topic, own), own, strict=True) if key is not None}


def _partitioners(messages: Iterable[Message], count: int) -> set[str]:
    """Those that explain where the keys are. This needs no id to be in both samples."""
    from kafka.partitioner.default import murmur2

    hashes: dict[str, Callable[[bytes], int]] = {
        "murmur2, as Java's and kafka-python's producers do": lambda key: murmur2(key) & 0x7FFFFFFF,
        "CRC32, as librdkafka does without `partitioner=murmur2_random`": zlib.crc32,
    }
    homes = {message.key: message.partition for message in messages if message.key}
    if len(homes) < 20:  # A few keys may fit a hash by chance.
        return set()
    return {name for name, hash_ in hashes.items() if all(hash_(key) % count == at for key, at in homes.items())}
