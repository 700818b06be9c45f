"""Whether a topic's messages fit the field mapping. A wrong one would dead-letter and commit them all."""

from collections.abc import Iterator, Mapping

from streamcot.errors import UserError
from streamcot_connectors.kafka.client import Message, Partition
from streamcot_connectors.kafka.decoding import Decoders
from streamcot_connectors.kafka.lanes import places_of
from streamcot_connectors.kafka.reread import Rereader

RECENT, GLANCE = 1000, 10
"""Messages of a topic that are tried at most, and of a partition at first."""
FEWEST = 10
"""Fewer misfits than this may be strays."""


def require_fit(rereader: Rereader, decoders: Decoders, offsets: Mapping[Partition, range], is_labels: bool) -> None:
    """Refuse unless some of these messages of one topic can be used, or too few cannot."""
    misfits, labels, example = 0, 0, ""
    for messages in _sample(rereader, offsets):
        batch = decoders.alone(messages[0].topic, messages, places_of(messages, range(len(messages))))
        labels += len(batch.labels) + len(batch.ranges)
        if batch.records.views or (is_labels and labels):
            return
        if rejects := {r.place[0]: r.reason for r in batch.rejects if r.kind not in ("tombstone", "size")}:
            misfits, row = misfits + len(rejects), max(rejects)
            example = example or f"{messages[row]}: {rejects[row]}"
    if misfits >= FEWEST and misfits > labels:
        raise UserError(
            f'none of the recent {"labels" if is_labels else "records"} on topic "{next(iter(offsets))[0]}" fits the '
            f"field mapping, so nothing was read or committed. For one, {example}"
        )


def _sample(rereader: Rereader, offsets: Mapping[Partition, range]) -> Iterator[list[Message]]:
    """The newest first, and the oldest last: they may be good, with bad ones only behind them."""
    share = max(GLANCE, RECENT // max(len(offsets), 1))
    for part in (lambda r: r[-GLANCE:], lambda r: r[-share:-GLANCE], lambda r: r[:-share][:GLANCE]):
        for partition, known in offsets.items():
            yield from filter(None, rereader.read(partition, list(part(known))))
