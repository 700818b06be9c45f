"""CSV as programs, people and spreadsheets write it."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from streamcot_connectors.files import arrow, delimited

from streamcot.errors import UserError
from tests.connectors.files.reading import problems, read, rows
from tests.events.decoded import contents

HEADER = "id,label,price,town,e0,e1\n"
BODY = "007,a,1.5,Köln,0.25,-1\n8,,,Ulm,0.5,2\n9,b,-3,Köln,,4\n"
CLEAN = HEADER + BODY


def test_columns_become_views(saved):
    assert rows(saved(CLEAN))[1:] == [
        {"2:e": [0.5, 2], "object:columns": {"town=Ulm": 1}},
        {"2:e": [None, 4], "object:columns": {"price": -3, "town=Köln": 1}},
    ]
    assert read(saved(CLEAN))[0].ids == ["007", "8", "9"]


SAVED_AS = {
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "Macintosh": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "a hint for Excel": "sep=;\n" + CLEAN.replace(",", ";"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", ", "),
    "a title": "Listings, May,,,,\n,,,,,\n" + CLEAN,
    "empty rows and columns": CLEAN.replace("\n", ",,\n,,,,,,,\n\n"),
    "two files joined": CLEAN.replace("\n8,", f"\n\ufeff{HEADER}8,"),
    "capitals": CLEAN.replace("id,label", "ID,Label"),
    "pandas' index": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "words for nothing": CLEAN.replace("8,,,", "8,NULL,NA,").replace(",,4", ",#N/A,4"),
    "exponents": CLEAN.replace("0.25", "2.5E-01").replace("1.5", "+1.50"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_it_gives_the_clean_files_events(saved, way):
    assert contents(read(saved(SAVED_AS[way]))) == contents(read(saved(CLEAN)))


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (b"1,a,2,Ulm,3", "the row has 5 cells and the header has 6"),
        (b"1,a,2,Ulm, Donau,3,4", 'put quotes around a cell that holds ","'),
        (b'1,a,2,"Ulm,3,4', "a quote is not closed"),
        (b"1,a,2,K\xf6ln,3,4", 'save the file as "CSV UTF-8"'),
        (b'1,a,"1,234",Ulm,3,4', 'column "price" has "1,234"; write numbers plainly'),
        (b"1,a,12%,Ulm,3,4", 'column "price" has "12%"'),
        (b"Total,,5,,3,4", "a spreadsheet's totals"),
    ],
)
def test_a_bad_row_even_the_first_is_named_and_costs_no_other(saved, row, reason):
    (shown,), ids = problems(saved(HEADER.encode() + row + b"\n" + BODY.encode()))
    assert shown.startswith(":2: ") and reason in shown
    assert ids == ["007", "8", "9"]


@pytest.mark.parametrize("odd", ["NULL", "timed out", "[0.5"])
def test_an_odd_first_cell_does_not_make_text_of_an_embedding(saved, odd):
    assert rows(saved(f"id,label,e\n1,,{odd}\n" + '2,,"[0.5, 1]"\n' * 3))[1:] == [{"2:e": [0.5, 1]}] * 3


def test_an_object_as_pandas_writes_it(saved):
    assert rows(saved("id,label,e\n1,,{'a': 1}\n")) == [{"object:e": {"a": 1}}]


def test_labels_are_typed_only_where_that_loses_nothing(saved):
    (batch,) = read(saved("label,x\n" + "".join(f"{label},1\n" for label in ("1", "1.5", "1.10", "007", "TRUE", "NA"))))
    assert [event.label for event in batch.labels] == [1, 1.5, "1.10", "007", True, "NA"]
    assert batch.ids == [2, 3, 4, 5, 6, 7]


def test_a_column_may_have_any_name(saved):
    assert rows(saved('id,label,"size ("")","a\\b"\n1,,2,3\n')) == [{"object:columns": {'size (")': 2, "a\\b": 3}}]


def test_the_mapping_names_columns(saved):
    path = saved("sku,class,title,body,zip,price,v0,v1\n1,a,Red shoes,as new,90210,5,1,2\n")
    views = {"text": ["title", "body"], "seller": ["zip", "price"], "image": "v"}
    assert rows(path, id="sku", label="class", views=views, categories=["zip"]) == [
        {
            "text:text": {"red": 1, "shoes": 1, "as": 1, "new": 1},
            "object:seller": {"zip=90210": 1, "price": 5},
            "2:image": [1, 2],
        }
    ]


@pytest.mark.parametrize(
    ("content", "fields", "message"),
    [
        ("1,2,3\n4,5,6\n", {}, "add a first row that names the columns"),
        ("id,x,x\n1,2,3\n", {}, 'two columns are named "x"'),
        ("time,x\n45322.375,1\n", {}, "may be seconds or a spreadsheet's day numbers"),
        (CLEAN, {"label": "class"}, 'no column "class", which `label` names; it has "id", "label"'),
        (CLEAN, {"views": {"v": "cost"}}, 'no column "cost", which `views.v` names'),
    ],
)
def test_a_table_that_cannot_be_understood_stops_the_reading(saved, content, fields, message):
    with pytest.raises(UserError, match=message):
        read(saved(content), **fields)


NUMBERS = ["", " ", "NA", "nan(1)", "inf", "1e999", "007", "-0", "+1", ".5", "1,5", "1.5", "0x1F", "1_0", "1d2"]
QUOTES = ['"1"', '""', '"a""b"', 'a"b', ' "a"', '"a"b', '"a\nb"', '"']
CELLS = st.sampled_from([*NUMBERS, *QUOTES, "id", "\ufeffid", "Total", "a\rb", "\0"])


@pytest.mark.parametrize("text", [CLEAN, SAVED_AS["semicolons and decimal commas"]], ids=[",", ";"])
@settings(max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(changes=st.dictionaries(st.integers(0, 5), CELLS, max_size=2))
def test_arrow_reads_a_row_as_the_slow_way_does(saved, monkeypatch, text, changes):
    mark = text[2]
    cells = [changes.get(n, cell) for n, cell in enumerate(text.splitlines()[1].split(mark))]
    path = saved(text + mark.join(cells) + "\n" + text.splitlines()[2])
    monkeypatch.setattr(delimited, "SAMPLE_LINES", 4)
    results = []
    for threshold in (1, 2**30):
        monkeypatch.setattr(delimited, "ARROW_BYTES", threshold)
        results.append(contents(read(path)))
    assert results[0] == results[1]


def test_a_long_file_goes_through_arrow(saved, monkeypatch):
    results, read_csv = [], arrow.read_csv
    monkeypatch.setattr(arrow, "read_csv", lambda *given: results.append(read_csv(*given)) or results[-1])
    assert rows(saved(HEADER + BODY.replace("Ulm", '"Ulm"') * 3000), cut=9000)[-3:] == rows(saved(CLEAN))
    assert results and all(results)


@pytest.mark.parametrize("units", [",,°C,kPa", "-,-,[°C],"])
def test_a_row_of_units_is_passed_over(saved, caplog, units):
    path = saved(f"id,label,heat,load\n{units}\nr1,a,20.5,3\nr2,b,21,4\n")
    assert problems(path) == ([], ["r1", "r2"]) and ":2: this row is taken for the columns' units" in caplog.text


def test_na_in_most_rows_is_no_label_unless_the_settings_say_otherwise(saved, caplog):
    path = saved("label,x\nNA,1\nNA,2\nboots,3\n")
    assert [event.label for event in read(path)[0].labels] == ["boots"] and 'the label "NA"' in caplog.text
    assert len(read(path, no_label=[])[0].labels) == 3


@pytest.mark.parametrize("cell", ['"{0.5,1,2.5}"', "[0.5 1. 2.5]", "0.5 1 2.5", '"(0.5, 1, 2.5)"', "0.5;1;2.5"])
def test_an_array_in_a_cell(saved, cell):
    assert rows(saved(f"label,x,e\na,1,{cell}\nb,1,NA\n")) == [
        {"3:e": [0.5, 1, 2.5], "object:columns": {"x": 1}},
        {"object:columns": {"x": 1}},
    ]


def test_timestamps_are_numbers_and_ignored_columns_are_left_out(saved):
    path = saved("label,at,note\na,1970-01-01 00:01:00,some words\nb,1970-01-01 00:02:00,more words\n")
    assert rows(path, ignore=["note"]) == [{"object:columns": {"at": 60}}, {"object:columns": {"at": 120}}]


def test_a_file_may_hold_labels_alone(saved):
    (batch,) = read(saved("id,label\nr1,a\n"), views={"v": "title"})
    assert (batch.ids, [event.label for event in batch.labels]) == ([], ["a"])
    (batch,) = read(saved("entity,from,until,label\nm7,1970-01-02,1970-01-03,worn\n"))
    assert [(found.start, found.end, found.label) for found in batch.ranges] == [(86_400, 172_800, "worn")]


def test_a_line_past_the_limit_is_refused_whole(saved):
    path = saved("id,text\n" + "1,a b\n" * 200 + "2," + "x" * 2**22 + "\n3,c d\n")
    shown, ids = problems(path)
    assert (shown, ids[-2:]) == ([":202: the line is longer than 4 MiB"], ["1", "3"])
