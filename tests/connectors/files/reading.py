"""Reading a whole file."""

from contextlib import closing

from streamcot_connectors.files import FileSource

from streamcot.settings.fields import Fields
from tests.events.decoded import views


def opened(path, cut=None, **fields):
    source = FileSource(str(path), Fields(**fields), cut)
    return closing(source)


def rest(source):
    return list(iter(lambda: source.poll(1), None))


def read(path, cut=None, **fields):
    with opened(path, cut, **fields) as source:
        source.start([])
        return rest(source)


def rows(path, **fields):
    """Each record's views, with columns by name."""
    batches = read(path, **fields)
    names = {column: name for batch in batches for column, name in batch.names.items()}
    return [row for batch in batches for row in views(batch.records, names)]


def problems(path, **fields):
    """Each reject as it is shown, and the ids of the records."""
    shown, ids = [], []
    with opened(path, **fields) as source:
        source.start([])
        while (batch := source.poll(1)) is not None:
            shown += [f"{source.describe(r.place)}: {r.reason}".removeprefix(str(path)) for r in batch.rejects]
            ids += batch.ids
    return shown, ids
