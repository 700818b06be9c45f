"""`streamcot check`: what the daemon would find on the brokers. It joins no group and writes nothing."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

from streamcot.errors import UserError
from streamcot.events.batch import Batch, view_name
from streamcot.events.decoder import Decoder
from streamcot.events.identity import canonical
from streamcot.events.values import shown
from streamcot.settings.root import Settings
from streamcot_connectors.kafka.client import PATIENCE, Admin, Client, Message, open_client
from streamcot_connectors.kafka.contact import first_contact, hiding_secrets
from streamcot_connectors.kafka.lanes import places_of
from streamcot_connectors.kafka.source import decode
from streamcot_connectors.kafka.topics import Names, names_in
from streamcot_connectors.kafka.watch import Survey, survey

SAMPLE = 1000
"""Of each topic's newest messages."""

Line = tuple[str, str]
PROBLEM = "problem"


def check(settings: Settings) -> bool:
    """Print the findings, and tell whether `run` would work."""
    names, client = names_in(settings), open_client(settings.brokers, settings.kafka)
    with hiding_secrets(settings):
        lines = first_contact(client, settings, lambda: _findings(client, names, settings))
    problems = [line for line in lines if line[0] == PROBLEM]
    heading_above = ""
    for heading, text in [line for line in lines if line[0] != PROBLEM] + problems:
        print(f"{'' if heading == heading_above else heading:9} {text}")
        heading_above = heading
    if not problems:
        print("Ready to run.")
    return not problems


def _findings(client: Client, names: Names, settings: Settings) -> list[Line]:
    lines = [("brokers", f"{','.join(settings.brokers)}, through {settings.kafka.client}")]
    with closing(client.admin()) as admin:
        lines += _needs(admin, names, settings)
        try:
            found = survey(admin, names)
        except UserError as error:
            return lines if any(heading == PROBLEM for heading, _ in lines) else [*lines, (PROBLEM, str(error))]
    if found.members:
        lines.append(("group", f"has {len(found.members)} member(s) now; a plain `run` must be its only one"))
    messages = _sample(client, found)
    batch = decode(Decoder(settings), messages, places_of(messages, range(len(messages))), names.labels)
    return [*lines, *_contents(batch, messages, names)]


def _needs(admin: Admin, names: Names, settings: Settings) -> Iterator[Line]:
    for name, right in names.rights.items():
        try:
            topic = admin.topics([name]).get(name)
        except UserError:
            yield "needs", f"{right} on topic {name}"
            yield PROBLEM, f'this login may not see topic "{name}"; grant it {right}'
            continue
        if topic:
            yield "needs", f"{right} on topic {name} (partitions: {topic.partitions})"
            if topic.rights and right not in topic.rights:
                yield PROBLEM, f'this login may not {right.lower()} topic "{name}"; grant it {right}'
        elif name in names.outputs:
            yield "needs", f"CREATE and {right} on topic {name}, which does not exist yet; `run` creates it"
        else:
            yield "needs", f"{right} on topic {name}"
            yield PROBLEM, f'topic "{name}" does not exist; create it, or correct the name'
    yield "needs", f"READ on group {names.group}"
    if settings.delivery == "exactly_once":
        yield "needs", "WRITE on transactional ids with the prefix streamcot-"


def _sample(client: Client, found: Survey) -> list[Message]:
    filled = [partition for partition, end in found.end.items() if end > found.first[partition]]
    shares = Counter(topic for topic, _ in filled)
    unread = {p: max(found.first[p], found.end[p] - max(SAMPLE // shares[p[0]], 10)) for p in filled}
    messages: list[Message] = []
    with closing(client.reader()) as reader:
        reader.assign(unread)
        deadline = time.monotonic() + PATIENCE
        while unread and time.monotonic() < deadline:
            messages += [m for m in reader.poll(0.2, SAMPLE) if m.offset < found.end[m.topic, m.partition]]
            positions = reader.positions(unread)
            unread = {p: offset for p, offset in unread.items() if positions.get(p, offset) < found.end[p]}
    return messages


def _contents(batch: Batch, messages: list[Message], names: Names) -> Iterator[Line]:
    """A place's lane is the message's number in the sample."""
    for topic in names.inputs:
        count = sum(message.topic == topic for message in messages)
        yield "sampled", f"the newest {count:,} messages of {topic}" if count else f"nothing: {topic} is empty"
    if batch.ids:
        yield "records", f"{len(batch.ids):,}, with ids like {shown(batch.ids[-1])}"
    for key, view in batch.records.views.items():
        shape = key.partition(":")[0]
        shape = f"{shape} numbers" if shape.isdigit() else shape
        yield "views", f"{shown(view_name(key))}: {shape}, in {view.present.mean():.0%} of the records"
    classes = Counter(canonical(event.label) for event in batch.labels)
    commonest = ", ".join(f"{shown(label)} ({count})" for label, count in classes.most_common(8))
    if classes:
        yield "labels", f"{len(batch.labels):,} in {len(classes):,} classes: {commonest}{', …' * (len(classes) > 8)}"
    elif messages:
        yield "labels", "none in the sample; predictions are null until one comes"
    faults = [reject for reject in batch.rejects if reject.kind != "tombstone"]
    for kind, count in Counter(reject.kind for reject in faults).items():
        example = next(reject for reject in faults if reject.kind == kind)
        message = messages[example.place[0]]
        yield "unusable", f"{count:,} like {message.topic}[{message.partition}]@{message.offset}: {example.reason}"
    failing = Counter(messages[row].topic for row in {reject.place[0] for reject in faults})
    for topic, count in failing.items():
        if count > sum(message.topic == topic for message in messages) / 2:
            yield PROBLEM, f'most messages of topic "{topic}" cannot be used; mend the field mapping or their producer'
