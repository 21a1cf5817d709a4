"""Files as people save them give the clean file's result, or a message that names the cause."""

import datetime
import gzip

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from regretless.formats import columns
from regretless.formats.tables import Reading, read_table

NAMES = ["Köln", "são paulo", "c"]
VALUES = [[0.5, 1250.25, -3], [0.125, 2, 4e-5], [7, 0.75, 1], [2.5, 1, 0], [1, 2.25, 3]]
CLEAN = "Köln,são paulo,c\n0.5,1250.25,-3\n0.125,2,4e-5\n7,0.75,1\n2.5,1,0\n1,2.25,3\n"


def with_column(name, cells, text=CLEAN):
    return "".join(
        f"{cell},{line}\n" for cell, line in zip([name, *cells], text.splitlines(), strict=True)
    )


GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "grouped digits": GERMAN.replace("1250,", "1.250,"),
    "quoted groups": CLEAN.replace("1250.25", '"1,250.25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\n7", "\n\n,,\n7") + ",,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "title": "Latency, by site\n\n" + CLEAN,
    "padded title": "Report;;\nMade:;today;\n" + GERMAN,
    "pandas index": with_column("", range(5)),
    "counter": with_column("n", range(1, 6)),
    "dates": with_column("when", [f"0{day}/01/2026" for day in (1, 2, 3, 3, 5)]),
    "hours": with_column("Hour", [22, 23, 0, 1, 2]),
    "row names": with_column("name", "vwxyz"),
    "total": with_column("name", "vwxyz") + "Grand Total:,1,2,3\nAverage,1,2,3\n",
    "unlabelled total": with_column("", range(5)) + ",11.125,1256.25,1.00004\n",
}


def arms(tmp_path, content, name="t.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    names, values = columns.arms(read_table(tmp_path / name, Reading(**options)))
    return names, values.tolist()


@pytest.mark.parametrize("variant", SAME)
def test_same_result(variant, tmp_path):
    assert arms(tmp_path, SAME[variant]) == (NAMES, VALUES)


def test_gzip_parquet_and_xlsx(tmp_path):
    assert arms(tmp_path, gzip.compress(GERMAN.encode()), "t.CSV.gz") == (NAMES, VALUES)
    days = [datetime.date(2026, 1, day) for day in range(1, 6)]
    pl.DataFrame(np.array(VALUES), NAMES).with_columns(on=pl.Series(days)).write_parquet(
        tmp_path / "t.parquet"
    )
    with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"default_date_format": "dd.mm.yy"}) as book:
        page = book.add_worksheet()
        page.write(0, 0, "A title")
        for row, cells in enumerate(
            [["on", *NAMES], *([day, *v] for day, v in zip(days, VALUES, strict=True))]
        ):
            page.write_row(row + 2, 1, cells)
    for name in ("t.parquet", "t.xlsx"):
        assert arms(tmp_path, (tmp_path / name).read_bytes(), name) == (NAMES, VALUES)


def test_tables_with_no_header_or_a_numbered_one(tmp_path):
    body = CLEAN.partition("\n")[2]
    assert arms(tmp_path, body) == (["1", "2", "3"], VALUES)
    assert arms(tmp_path, "0,1,2\n" + body) == (["0", "1", "2"], VALUES)


@pytest.mark.parametrize(
    ("content", "message", "cure"),
    [
        (CLEAN.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        ("a;b\n1,250;2\n3;4\n", "--decimal", {"decimal": ","}),
        ("a;b\n1.250;2\n3;4\n", "--decimal", {"decimal": ","}),
        ("8080,8081\n0.5,0.25\n0.1,0.75\n", "--header", {"header": True}),
        ("a,b\n1,0.5,0.25\n2,0.5,0.75\n", "one name fewer", {"skip": 1}),
        ("a;b\n1.5;2,5\n", "both 1.5 and 2,5", None),
        ("a,b\n1,2\n\n3,\n", "row 4, column 'b': the cell is empty", None),
        ("a,b\n1,2\nslow,4\n5,6\n", "row 3, column 'a': 'slow'", None),
        ("a,b\n1,2\n3,nan\n", "row 3, column 'b'", None),
        ("a,b\n1,2\n1,2\n3,4,5\n1,2\n", "row 4 .* more cells", None),
        ("a,a\n1,2\n", "two columns named 'a'", None),
        ("a,b\n", "no rows", None),
        ("\n", "empty", None),
    ],
)
def test_a_message_names_the_cause(content, message, cure, tmp_path):
    with pytest.raises(ValueError, match=message):
        arms(tmp_path, content)
    if cure:
        assert len(arms(tmp_path, content, **cure)[1]) >= 2


def test_features_keep_categories_and_gaps(tmp_path):
    (tmp_path / "t.csv").write_text(
        "id;Age;city;Label\n1;3,5;Oslo;1.0\n2;NA;;2\n3;;Köln;1\n".replace("1.0", "1,0")
    )
    sheet = read_table(tmp_path / "t.csv")
    assert sheet.labels(sheet.find("label")).to_list() == [1, 2, 1]
    assert columns.features(sheet, "Label").to_dict(as_series=False) == {
        "Age": [3.5, None, None],
        "city": ["Oslo", None, "Köln"],
    }


@given(
    st.integers(0, 999),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("|", ".")]),
    st.booleans(),
)
def test_random_tables_are_read_exactly(tmp_path, seed, marks, titled):
    rng = np.random.default_rng(seed)
    values = (
        rng.normal(size=(rng.integers(2, 60), rng.integers(2, 9))) * 10.0 ** rng.integers(-6, 6)
    ).tolist()
    lines = [
        [f"arm {i}" for i in range(len(values[0]))],
        *([repr(v).replace(".", marks[1]) for v in row] for row in values),
    ]
    assert arms(tmp_path, "My table\n" * titled + "\n".join(map(marks[0].join, lines)))[1] == values
