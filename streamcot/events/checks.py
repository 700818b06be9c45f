"""Signs that input was read otherwise than it was meant. Each message names the likely cause and the way out."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import islice

import numpy as np
from msgspec import Struct

from streamcot.events.batch import Array, Sparse
from streamcot.events.columnar import Column, row_numbers
from streamcot.events.description import InputWarning, percent
from streamcot.events.terms import folded, is_prose
from streamcot.events.values import number, shown

ENOUGH = 100  # records, for a share of them to mean something
SEVERAL = 10  # records that must show a thing before it is reported
STAND_IN_GAP = 4  # standard deviations between a repeated value and the nearest real one

_PLACEHOLDER = re.compile(
    r"[\W_]*(n\W?a|n\W?d|none|nil|null|nan|missing|pending|tb[acd]|to ?do|unk|-9{2,}|9{3,}"
    r"|un(known|label+ed|classified|categori[sz]ed|assigned|reviewed|annotated|tagged|set|defined|specified)"
    r"|(no|not|to be|needs|awaiting)[\W_]*(yet[\W_]*)?(label|class|categor|assign|review|set|avail|applic|data|value).*"
    r")?[\W_]*"
)
_DRESSED_NUMBER = re.compile(r"(?!0\d)[^\w\s]{0,2}\s?\d[\d.,'’\s]*(\s?[^\d\s]{1,5})?")
_LOCAL_DATE = re.compile(r"\d\d?[-./ ](\d\d?|\w{3,9})[-./ ]\d\d")
_DAYS = (10_957, 25_567)  # 2000 to 2040, in days since 1970
_DATES = (19_700_101, 20_991_231)

Warnings = Iterator[InputWarning]


class Labelled(Struct, frozen=True):
    """Which of a sample's n records have which label."""

    classes: Array  # (n,) a number for each class, from 1; -1 for no label
    interleaved: bool  # with the others; where labels only came first, mere drift sets their records apart


def of_classes(counts: Mapping[str, int], placeholders: bool) -> Warnings:
    """`counts` has the commonest class first."""
    total, alike = sum(counts.values()), defaultdict(list)
    for rank, (name, count) in enumerate(counts.items()):
        alike[_loosely(name)].append(name)
        if placeholders and is_placeholder(name, counts, commonest=not rank):
            yield InputWarning(
                "placeholder",
                name,
                f"the class {shown(name)} ({percent(count / total)} of the labels) looks like a placeholder for no "
                f"label; if it is one, set `no_label: [{shown(name)}]`, and if it is a class, `no_label: []`",
            )
    for first, second, *_ in islice((names for names in alike.values() if len(names) > 1), 5):
        yield InputWarning(
            "spelling",
            min(first, second),
            f"the classes {shown(first)} and {shown(second)} differ only in spelling, and are learned as two; "
            f"if they are one, set `learning.rename: {{{shown(second)}: {shown(first)}}}`",
        )
    if sum((number(name) or 0) % 1 > 0 for name in counts) > max(2 * SEVERAL, total / 2):
        yield InputWarning(
            "amounts", "label", "most labels are fractions that come once, and each is learned as a class; send classes"
        )


def of_ids(keys: Array) -> Warnings:
    if len(keys) >= ENOUGH and (distinct := len(np.unique(keys))) < 0.8 * len(keys):
        yield InputWarning(
            "repeated_ids",
            "id",
            f"ids keep repeating: {len(keys):,} records in a row have only {distinct:,}, and a label goes to the "
            "latest record with its id; if the field names a customer or a machine, map it as `entity`, and name in "
            "`id` the fields that tell records apart",
        )


def of_times(times: Array) -> Warnings:
    times = times[~np.isnan(times)]
    if len(times) >= SEVERAL and not (times % 1).any() and len(np.unique(times)) <= len(times) / 2:
        for (low, high), form in ((_DAYS, "days since 1970, as Kafka Connect writes a date"), (_DATES, "yyyymmdd")):
            if low <= times.min() and times.max() <= high:
                yield InputWarning(
                    "time",
                    "time",
                    f"the times are read as seconds, all in 1970, but look like {form}; "
                    "write them in ISO 8601 (2024-01-31), or set `time` to null",
                )


def of_widths(view: str, widths: Array) -> Warnings:
    """`widths` are those of an array view, record by record."""
    if np.count_nonzero(np.diff(widths)) >= max(SEVERAL, len(widths) / 10):
        yield InputWarning(
            "length",
            view,
            f"view {shown(view)} is an array whose length varies, from {widths.min():,} to {widths.max():,}, and only "
            f"records of one length keep it; if it lists codes, set `categories: [{shown(view)}]`, and if it is a "
            "series, pad it to one length with nulls",
            view,
        )


def of_text(view: str, rows: Sparse, names: Mapping[int, str]) -> Warnings:
    if rows.present.sum() < ENOUGH or not len(rows.columns):
        return
    hashes, counts = np.unique(rows.columns, return_counts=True)
    terms = [names.get(key, "") for key in rows.columns[:: len(rows.columns) // 1000 + 1].tolist()]
    lengths = np.array(list(map(len, terms)))
    if sum(term.isdigit() for term in terms) > 0.6 * len(terms) and len(hashes) > ENOUGH:
        yield InputWarning(
            "numbers_as_text",
            view,
            f"view {shown(view)} is read as words, but most of them are numbers; if they are amounts, "
            "send them as a JSON array or object, or set the view's `kind: array`",
        )
    elif (counts == 1).sum() > 0.8 * counts.sum() or lengths[lengths > 24].sum() > lengths.sum() / 2:
        yield InputWarning(
            "encoded",
            view,
            f"view {shown(view)} is read as words, but hardly any comes twice, as with ids or encoded bytes; if it is "
            f"float32 in base64, set the view's `kind: base64`; else decode it, or set `ignore: [{shown(view)}]`",
        )


def of_terms(view: str, rows: Sparse, names: Mapping[int, str], labelled: Labelled) -> Warnings:
    """Words, tags and categories that only labelled records have."""
    known = labelled.classes >= 0
    unlabelled = (rows.present & ~known).sum()
    if not labelled.interleaved or labelled.classes.max() < 2 or unlabelled < max(ENOUGH, known.sum()):
        return
    hashes, which, counts = np.unique(rows.columns, return_inverse=True, return_counts=True)
    with_label = np.bincount(which, known[row_numbers(rows)], len(hashes))
    if (telling := (with_label >= max(SEVERAL, known.sum() / 20)) & (with_label >= 0.97 * counts)).any():
        terms = ", ".join(shown(names.get(key, "?")) for key in hashes[telling][:3].tolist())
        yield InputWarning(
            "leak",
            view,
            f"view {shown(view)} has {terms} only in labelled records; if that is written with the label, the model "
            "learns from what it never sees when it predicts: send records as they were before, or list it in `ignore`",
        )


def of_columns(view: str, columns: list[Column], labelled: Labelled) -> Warnings:
    """The columns of an object view, or an array view as one column of its own name."""
    stand_ins: dict[float, list[str]] = defaultdict(list)
    numeric = {column.name for column in columns if column.kind == "number"}
    for column in columns:
        place = f"view {shown(view)}" if column.name == view else f"column {shown(column.name)} of view {shown(view)}"
        for kind, finding in (
            ("leak", _leak(column, labelled)),
            ("column", _misreading(column, column.name in numeric)),
        ):
            if finding:
                yield InputWarning(kind, f"{view}.{column.name}", f"{place} {finding}")
                break
        if column.kind in ("number", "vector"):
            for value in _stand_ins(column.values):
                stand_ins[value].append(column.name)
    for value, names in islice(stand_ins.items(), 3):
        is_key = len(names) == 1 < len(columns) and any(c.name == names[0] and c.kind == "number" for c in columns)
        subject, spelt = names[0] if is_key else view, repr(value).removesuffix(".0")
        within = "" if names == [view] else f" in {', '.join(map(shown, names[:5]))}{', …' * (len(names) > 5)}"
        yield InputWarning(
            "stand_in",
            f"{view}={spelt}",
            f"view {shown(view)} often has exactly {spelt}{within}, far from all other values; "
            f"if that stands for a missing value, set `missing: {{{shown(subject)}: {spelt}}}`",
        )


def of_presence(view: str, present: Array, labelled: Labelled) -> Warnings:
    whole = Column(view, "category", present, np.where(present, 1.0, np.nan)[:, None])
    if finding := _leak(whole, labelled):
        yield InputWarning("leak", view, f"view {shown(view)} {finding}")


def is_placeholder(name: str, classes: Collection[str] = (), commonest: bool = False) -> bool:
    if name in ("-1", "0"):  # Beside class numbers, as scikit-learn writes it, or beside names.
        numbered = [other for other in classes if other != name and number(other) is not None]
        return len(classes) > 2 and (not numbered or (name == "-1" and commonest))
    if name == "-" and "+" in classes:
        return False
    return name != "+" and name.isascii() and _PLACEHOLDER.fullmatch(name.lower()) is not None


def _leak(column: Column, labelled: Labelled) -> str | None:
    known, way_out = labelled.classes >= 0, f"set `ignore: [{shown(column.name)}]`"
    values = np.where(np.isnan(column.values), np.inf, column.values)
    if (~known).sum() >= ENOUGH and known.sum() >= SEVERAL:
        usual = np.sort(values[~known][:: (~known).sum() // 5], axis=0)[2]  # (width,) the median of a few
        with_label, without = (values[known] != usual).sum(0), (values[~known] != usual).sum(0)
        telling = (with_label >= np.maximum(without, max(SEVERAL, known.sum() / 5))) & (without <= (~known).sum() / 100)
        lacking = np.isinf(usual[telling]).any()
        if lacking or (telling.any() and labelled.interleaved):
            return (
                f"{'is filled' if lacking else 'has other values'} only in labelled records; if it is written with "
                f"the label, the model learns from what it never sees when it predicts: {way_out}"
            )
    if known.sum() >= ENOUGH and column.values.shape[1] == 1:
        classes, codes = labelled.classes[known], np.unique(values[known, 0], return_inverse=True)[1]
        pairs = len(np.unique(codes * (classes.max() + 1) + classes))
        if pairs == codes.max() + 1 <= len(codes) / 5 and len(classes) - np.bincount(classes).max() >= 2 * SEVERAL:
            return f"gives the label away in every labelled record; if it is not known before the label is, {way_out}"
    return None


def _misreading(column: Column, has_numbers: bool) -> str | None:
    count, name, distinct = column.given.sum(), shown(column.name), column.spellings
    if has_numbers and count >= SEVERAL and distinct and all(map(str.isdigit, distinct)):
        return f"is a category where it starts with 0, and else an amount; for codes, set `categories: [{name}]`"
    dressed = sum(_DRESSED_NUMBER.fullmatch(value) is not None for value in distinct[:ENOUGH])
    many = len(distinct) >= (SEVERAL if has_numbers else max(2 * SEVERAL, min(count / 10, ENOUGH / 2)))
    if column.kind == "category" and many and dressed > 0.9 * len(distinct[:ENOUGH]):
        return "is read as categories, but looks like numbers with units or separators; write them as 1234.5"
    if count < ENOUGH:
        return None
    if column.kind == "vector" and _are_codes(column.values[column.given]):
        return f"is read as amounts by position, but looks like a list of codes; if it is, set `categories: [{name}]`"
    if column.kind == "number" and (np.diff(column.values[column.given, 0]) > 0).mean() > 0.995:
        return f"rises with every record, as a counter or a clock does; unless it is a reading, set `ignore: [{name}]`"
    if column.kind != "category" or len(distinct) < 2 * SEVERAL:
        return None
    if all(map(_LOCAL_DATE.match, distinct)):
        return "is read as categories, but looks like dates; write them in ISO 8601 (2024-01-31), to be read as numbers"
    if len(distinct) <= 0.8 * count:
        return None
    if sum(map(is_prose, distinct)) > len(distinct) / 2:
        return "is read as categories, but looks like text, or a list in a string; map it as a view of its own"
    return (
        "has another value in nearly every record, as ids and encoded bytes do, so it is noise; "
        f"set `ignore: [{name}]`, or map it as a view of its own"
    )


def _are_codes(values: Array) -> bool:
    """Whole numbers, in lists of many lengths or from a small and scattered set that all positions share."""
    there = values[~np.isnan(values)]
    if not len(there) or (there % 1).any() or values.shape[1] < 2:
        return False
    distinct, filled = np.unique(there), (~np.isnan(values)).mean(0)
    shared = np.isin(values[:, 0], values[:, 1:]).mean() > 0.9 * filled[0]
    scattered = shared and distinct[0] > 0 and len(distinct) > SEVERAL and np.median(np.diff(distinct)) > 2 * SEVERAL
    scattered = scattered and np.gcd.reduce(distinct.clip(0, 2**62).astype(int)) == 1  # and not just rounded
    return bool(scattered or filled.min() < filled.max() / 2)


def _stand_ins(values: Array) -> set[float]:
    """Values that come often in a column, and lie far from all its others."""
    found = set()
    counts = (~np.isnan(values)).sum(0)
    for column, count in zip(np.sort(values.T[counts >= ENOUGH]), counts[counts >= ENOUGH].tolist(), strict=True):
        column, often = column[:count], max(SEVERAL, count // 100)
        frequent = np.unique(column[often - 1 :][column[often - 1 :] == column[: 1 - often]])
        if not len(frequent):
            continue
        rest = column[~np.isin(column, frequent)]
        if len(rest) < count / 2:  # Most values repeat, so only the least and the greatest stand out.
            frequent = np.intersect1d(frequent, column[[0, -1]])
            rest = column[~np.isin(column, frequent)]
        if (column == 0).mean() > 0.4:  # Then it is most likely none of an amount.
            frequent = frequent[frequent != 0]
        if steps := np.count_nonzero(np.diff(rest)):
            gap = rest.std() * (STAND_IN_GAP if steps >= SEVERAL else SEVERAL * STAND_IN_GAP)
            found |= set(frequent[(frequent < rest[0] - gap) | (frequent > rest[-1] + gap)].tolist())
    return found


def _loosely(name: str) -> str | float:
    """The same for `Red shoes` and `'red_shoes'`, and for `1` and `1.0`."""
    amount = number(name)
    if amount is not None and amount % 1 == 0:
        return amount
    return re.sub(r"""[\s_'"]|(?<=[^\W\d])-(?=[^\W\d])|\.$""", "", folded(name))
