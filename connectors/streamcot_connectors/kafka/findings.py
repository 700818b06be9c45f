"""`streamcot check`: what the daemon would find on the brokers. It joins no group and writes nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from statistics import median

import numpy as np
from msgspec.structs import replace

from streamcot.errors import UserError
from streamcot.events.batch import Batch, view_name
from streamcot.events.description import Description
from streamcot.events.profile import Profile
from streamcot.events.shapes import Shapes
from streamcot.events.values import shown
from streamcot.settings.root import Settings
from streamcot.state.disk import forecast
from streamcot_connectors.kafka.client import Admin, Client, Message
from streamcot_connectors.kafka.contact import first_contact, hiding_secrets, open_client
from streamcot_connectors.kafka.decoding import Decoders
from streamcot_connectors.kafka.fleet.links import Links
from streamcot_connectors.kafka.lanes import places_of
from streamcot_connectors.kafka.sample import NEWEST, by_id, require_alike, sample
from streamcot_connectors.kafka.topics import Names, absent, names_in, refusals
from streamcot_connectors.kafka.watch import survey

Line = tuple[str, str]
PROBLEM = "problem"


def check(settings: Settings) -> bool:
    """Print the findings, and tell whether `run` would work."""
    names, client = names_in(settings), open_client(settings.brokers, settings.kafka)
    if settings.role == "scorer":
        names = replace(names, labels=None)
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
        own = getattr(Links(settings), settings.role) if settings.role else names
        lines += [(PROBLEM, why) for why in refusals(admin, own)]
        try:
            found = survey(admin, names)
        except UserError as error:
            return lines if any(heading == PROBLEM for heading, _ in lines) else [*lines, (PROBLEM, str(error))]
    if found.members and not settings.role:
        lines.append(("group", f"has {len(found.members)} member(s) now; a plain `run` must be its only one"))
    messages, decoders = sample(client, found), Decoders(settings)
    lines += [*_contents(messages, names, decoders, settings), *_joins(messages, names, decoders, settings.view_wait)]
    try:
        require_alike(names, found, messages, decoders)
    except UserError as error:
        lines.append((PROBLEM, str(error)))
    return lines


def _needs(admin: Admin, names: Names, settings: Settings) -> Iterator[Line]:
    rights, group = _rights(names, settings)
    for name, right in rights:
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
        elif name not in names.inputs:
            yield "needs", f"CREATE and {right} on topic {name}, which does not exist yet; `run` creates it"
        else:
            yield "needs", f"{right} on topic {name}"
            yield PROBLEM, str(absent(name))
    yield "needs", f"READ on group {group}"
    if settings.delivery == "exactly_once":
        yield "needs", "WRITE on transactional ids with the prefix streamcot-"


def _rights(names: Names, settings: Settings) -> tuple[list[tuple[str, str]], str]:
    """The topics and rights that the role needs, and its group. The learner reads its last model back, too."""
    if not settings.role:
        return list(names.rights.items()), names.group
    links = Links(settings)
    own = links.scorer if settings.role == "scorer" else links.learner
    return [*own.rights.items(), (links.models, "READ")], own.group


def _contents(messages: list[Message], names: Names, decoders: Decoders, settings: Settings) -> Iterator[Line]:
    batches, faults = {}, {}
    for topic in names.inputs:
        own = [message for message in messages if message.topic == topic]
        yield "sampled", f"{len(own):,} of the newest messages of {topic}" if own else f"nothing: {topic} is empty"
        batches[topic] = decoders.alone(topic, own, places_of(own, range(len(own))))
        faults[topic] = [*_vanished(batches[topic], own), *_faults(batches[topic], own)]
    leading = batches.pop(names.records)
    if leading.ids:
        yield "records", f"{len(leading.ids):,}, with ids like {shown(leading.ids[-1])}"
    elif leading.labels and not any(heading == PROBLEM for heading, _ in faults[names.records]):
        cause = "unless these are all labels, name their fields in the `views` setting"
        yield PROBLEM, f'no sampled message of topic "{names.records}" has a view; {cause}'
    if settings.labels.default_after and settings.role != "scorer":
        yield from _disk(leading, [message for message in messages if message.topic == names.records], settings)
    joined = {topic: batches.pop(topic) for topic in names.lookups}
    read = _profiled([leading, *batches.values()], settings)
    warnings = list(read.warnings)
    yield from (("views", line) for line in read.view_lines())
    for topic, batch in joined.items():
        unmet = {path: setting for path, setting in batch.unmet.items() if setting.startswith("views.")}
        own_read = _profiled([replace(batch, unmet=unmet)], settings)
        yield from (("views", line) for line in own_read.view_lines(f"the messages of {topic}"))
        warnings += [warning for warning in own_read.warnings if warning.view or warning.kind == "unmet"]
    if read.classes:
        yield "labels", f"{sum(read.classes.values()):,}, by class: {read.class_counts()}"
    elif messages:
        yield "labels", "none in the sample; without a trained state, predictions are null until one comes"
    yield from (("warning", warning.message) for warning in warnings)
    yield from chain.from_iterable(faults.values())


def _disk(batch: Batch, messages: list[Message], settings: Settings) -> Iterator[Line]:
    """At the rate, in event time, of each partition's sampled records."""
    partitions, rate = np.array([message.partition for message in messages])[batch.places["lane"]], 0.0
    for partition in np.unique(partitions):
        times = batch.records.times[(partitions == partition) & ~np.isnan(batch.records.times)]
        if len(times) and (span := np.ptp(times)):
            rate += (len(times) - 1) / span
    text, fits = forecast(settings, rate) if rate else ("the sampled records are too few to show their rate", True)
    yield "disk" if fits else PROBLEM, text


def _profiled(batches: Iterable[Batch], settings: Settings) -> Description:
    profile = Profile(settings, settings.learning.rename, quiet=True)
    for batch in batches:
        profile.see(batch)
    return profile.finish()


def _vanished(batch: Batch, messages: list[Message]) -> Iterator[Line]:
    """Views that most of the older records have, and none of the newest messages."""
    new, views = batch.places["lane"] >= len(messages) - NEWEST, batch.records.views
    kept = {view_name(key) for key, view in views.items() if view.present[new].any()}
    usual = {view_name(key) for key, view in views.items() if view.present.sum() > np.count_nonzero(~new) / 2}
    for name in sorted(usual - kept):
        lack = f'view {shown(name)} is in none of the newest {NEWEST} messages of "{messages[0].topic}"'
        yield "warning", f"{lack}; if its field was renamed, mend `views`"


def _faults(batch: Batch, messages: list[Message]) -> Iterator[Line]:
    """Only the newest messages can fail a mapping. A place's lane is the message's number in the sample."""
    faults = [reject for reject in Shapes().admit(batch).rejects if reject.kind != "tombstone"]
    newest = range(len(messages))[-NEWEST:]
    examples = {reject.kind: reject for reject in faults}
    for kind, count in Counter(reject.kind for reject in faults).items():
        number, reason = examples[kind].place[0], examples[kind].reason
        older = "" if number in newest else f" (none among the newest {NEWEST})"
        yield "unusable", f"{count:,} like {messages[number]}{older}: {reason}"
    lost = {reject.place[0] for reject in faults if reject.kind != "shape"}  # A record outlives a view's odd shape.
    if len(lost.intersection(newest)) > len(newest) / 2:
        most = f'most of the newest messages of topic "{messages[0].topic}"'
        yield PROBLEM, f"{most} cannot be used; mend the field mapping or their producer"


def _joins(messages: list[Message], names: Names, decoders: Decoders, wait: float) -> Iterator[Line]:
    records = by_id(decoders, names.records, messages)
    for topic in names.lookups:
        views = by_id(decoders, topic, messages)
        if gaps := [abs(views[key].time - records[key].time) / 1000 for key in views.keys() & records.keys()]:
            apart = f"{median(gaps):.1f} s apart at the median and {max(gaps):.1f} s at most"
            yield "joins", f"{len(gaps):,} sampled ids are on {topic} too, {apart}; `view_wait` is {wait:g} s"
            if median(gaps) > wait:
                yield PROBLEM, f'most views on topic "{topic}" would miss their records; raise `view_wait`'
        else:
            yield "joins", f"no sampled id is on {topic} too"
