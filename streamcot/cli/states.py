"""`streamcot snapshots` and `streamcot rollback`, and the settings that a state brings."""

from pathlib import Path

from msgspec.structs import replace

from streamcot.engine import Engine
from streamcot.errors import UserError
from streamcot.joins.labels import gone_back
from streamcot.runtime.pipeline import State
from streamcot.settings.changes import inheriting
from streamcot.settings.root import Settings
from streamcot.state import snapshot, store


def with_saved(settings: Settings, directory: Path | None) -> Settings:
    """The settings, with those of the state in that directory where none are given."""
    return inheriting(settings, store.settings(directory)) if directory else settings


def show(directory: Path) -> None:
    snapshots, pins, defaults = _listed(directory), store.pinned(directory), Settings()
    print("number  taken (UTC)              MB        records       labels  classes    model")
    for stored in snapshots:
        try:
            size, state = stored.path.stat().st_size, snapshot.read(stored.path, State)
        except FileNotFoundError:  # A running daemon has just thinned it out.
            continue
        except snapshot.Damaged:
            figures = "torn or corrupt"
        else:
            status = Engine(defaults.learning, defaults.monitoring, defaults.output, state.engine).status()
            learning = status.learning
            figures = (
                f"{size / 1e6:6.1f}  {status.records:13,}  {learning.labels_learned:11,}  "
                f"{len(learning.classes) - learning.classes.count(None):7}  {learning.model:7}"
            )
        print(f"{stored.number:6}  {stored.time:%Y-%m-%d %H:%M:%S}  {figures}{'  pinned' * (stored.number in pins)}")


def go_back(directory: Path, number: int) -> None:
    """Add a snapshot with an older one's model and the newest one's place in the stream."""
    if number not in (paths := {stored.number: stored.path for stored in _listed(directory)}):
        raise UserError(f"there is no snapshot {number} in {directory}; there are {', '.join(map(str, paths))}")
    with store.locked(directory):
        try:
            older = snapshot.read(paths[number], State)
        except snapshot.Damaged as error:
            raise UserError(f"{error}; choose another") from None
        newest = store.load(directory, State)[0] or older
        join = gone_back(newest.join, older.join)
        state = replace(older, join=join, index=newest.index, marks=newest.marks, written=newest.written)
        before = store.listed(directory)[-1].number
        store.pin(directory, number, before)
        saved = store.save(directory, snapshot.pack(state))
    print(
        f"Snapshot {saved} now has the model of snapshot {number}. The "
        f"{newest.engine.learner.labels - older.engine.learner.labels:,} labels learned since are dropped; "
        f"send again any that were right. To undo this, go back to snapshot {before}."
    )


def _listed(directory: Path) -> list[store.Stored]:
    if not directory.is_dir() or not (snapshots := store.listed(directory)):
        raise UserError(
            f"there are no snapshots in {directory}; `run` keeps them in streamcot-state/<topic> by default"
        )
    return snapshots
