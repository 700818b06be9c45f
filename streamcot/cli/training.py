"""`streamcot train`."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec.structs import replace
from streamcot_connectors.files import FileSink, FileSource

from streamcot.cli import summary
from streamcot.cli.summary import Line, counted, known
from streamcot.errors import UserError
from streamcot.events.batch import SERVED, RangeLabel
from streamcot.events.profile import Profile
from streamcot.events.shapes import Shapes
from streamcot.joins.labels import Counts, JoinState, LabelJoin
from streamcot.joins.ranges import RangeLabels, listing
from streamcot.joins.reread import NOTHING, Rereader
from streamcot.labelling.history import History, Taught
from streamcot.runtime.accounts import outcomes
from streamcot.runtime.connector import Mark
from streamcot.runtime.parts import parts
from streamcot.runtime.pipeline import State
from streamcot.runtime.threads import Inline
from streamcot.settings.changes import shaping
from streamcot.settings.root import Settings
from streamcot.state import store
from streamcot.state.index import Index, IndexState
from streamcot.state.snapshot import pack
from streamcot.telemetry.logs import start_logging

POLL_SECONDS = 1.0


def train(files: Sequence[str], settings: Settings, directory: Path) -> int:
    """Returns the exit status. The state is written once, at the end, so an interrupted training leaves none."""
    start_logging(structured=False, level="warning")
    began, profile = time.monotonic(), Profile(settings, settings.learning.rename)
    with store.locked(directory), TemporaryDirectory(prefix="streamcot-") as scratch:
        state = store.load(directory, State)[0] or State()
        learner = state.engine.learner
        if learner.labels:
            raise UserError(
                f"{directory} already holds a model; name a new directory and all the files at once, "
                "or add labels to that model with `replay --state`"
            )
        learner.configure(settings.learning, settings.output)
        history = History(learner, settings.labels)
        # The history has a join of its own: its ids, which may be mere row numbers, mean nothing in the stream.
        join = LabelJoin(settings.labels, JoinState(), Index(Path(scratch), IndexState(), Inline()), Counts())
        rejects, accounts = _read(files, settings, state.shapes, join, profile, history)
        read = profile.finish()
        taught = history.teach(settings.learning, state.engine.records)
        if not taught.labels:
            raise UserError(_why_nothing(join, taught, settings, accounts["dead_letter"]))
        store.save(directory, pack(replace(state, settings=shaping(settings))))

    join.counts.unjoined["no_record"] += join.waiting
    fates = {
        "repeated": join.counts.repeated,
        **summary.unjoined(join.counts.unjoined),
        "left out as younger than labels.default_after": taught.too_young,
    }
    lines = [
        *summary.head(join.position, began, accounts, read, "with a record"),
        ("labels", counted(f"{join.counts.read:,}", fates)),
        summary.classes(len(learner.model.classes), taught.labels, taught.defaulted, read),
    ]
    if taught.held_out:
        lines.append(("error", f"{taught.error:.4f} on {taught.held_out:,} labels held out at first"))
        lines += _positive(taught, settings)
    del rejects["tombstone"]
    summary.show([*lines, *summary.problems(rejects, read), ("state", str(directory))])
    return int(bool(rejects or join.counts.unjoined["overflow"]))


def _positive(taught: Taught, settings: Settings) -> Iterator[Line]:
    """The positive class tends to be rare, and then the error says little."""
    if (name := summary.positive_class(settings)) is None:
        return
    table = [(label == name, served == name, weight) for label, served, weight in taught.outcomes]
    actual, flagged, weights = map(np.array, zip(*table, strict=True))
    found = weights[actual & flagged].sum()
    sides = {"recall": actual, "precision": flagged}
    figures = known({what: found / weights[rows].sum() for what, rows in sides.items() if rows.any()})
    yield "positive", f"{name}: {figures or 'no figures'}, with {actual.sum():,} among those labels"


def _read(
    files: Sequence[str], settings: Settings, shapes: Shapes, join: LabelJoin, profile: Profile, history: History
) -> tuple[Counter[str], Counter[str]]:
    """Show the history all records and joined labels. Returns the rejects by kind, and the messages by outcome."""
    rejects, accounts = Counter[str](), Counter[str]()
    marks: list[Mark] = []
    ranges, sampled = RangeLabels(), lambda: listing(history.sampled.records, history.sampled.notes["position"])
    defaulted = None if settings.labels.default is None else sampled
    held: list[RangeLabel] = []  # until the end, since rows may be in any order
    untimed = bool(settings.views) and settings.labels.default is None
    if untimed:  # Only ranges need times then, so the history may have none, or unreadable ones.
        settings = settings.model_copy()
        settings.model_fields_set.discard("time")
    for file in files:
        with closing(FileSource(file, settings, may_be_empty=len(files) > 1)) as source:
            source.start(marks)
            rereader, sink = Rereader(join, source.reread, None), FileSink(source, settings)
            while (decoded := source.poll(POLL_SECONDS)) is not None:
                if untimed:
                    decoded = replace(decoded, rejects=[reject for reject in decoded.rejects if reject.kind != "time"])
                profile.see(decoded)
                accounts.update(outcomes(decoded, len(decoded.ids), {label.place for label in decoded.labels}, {}))
                for part in parts(decoded, rereader.room):
                    held += [replace(label, after=0) for label in part.ranges]
                    batch = ranges.expand(replace(shapes.admit(part), ranges=[]), join.position, join.counts)
                    sink.rejects(batch.rejects)
                    rejects.update(reject.kind for reject in batch.rejects)
                    history.see(join.position, batch.records, join.unrepeated(rereader.join(batch)))
                    join.remember(part.records, batch.records, batch.places, np.zeros(len(batch.records), SERVED))
                join.tidy()
                join.index.prune(())
            marks = source.marks()
            profile.next_file()
            for label in held if file == files[-1] else ():
                batch = ranges.expand(replace(NOTHING, ranges=[label]), join.position, join.counts, defaulted)
                history.see(join.position, batch.records, ranges.weighted(rereader.join(batch)))
                join.remember(batch.records, batch.records, batch.places, np.zeros(0, SERVED))
    join.counts.unjoined["no_record"] += sum(not own.found for own in ranges.open)
    return rejects, accounts


def _why_nothing(join: LabelJoin, taught: Taught, settings: Settings, refused: int) -> str:
    if taught.too_young:
        return "the history is shorter than labels.default_after, so no record has the default label yet"
    if not join.counts.read:
        return f'no {"usable " * bool(refused)}row has a label in "{settings.label}"; {summary.why_no_label(refused)}'
    return "no label belongs to a record that has a view; check the settings `id` and `views`"
