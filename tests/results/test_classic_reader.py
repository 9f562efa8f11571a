import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.errors import InputError
from runner.results.classic_reader import COLUMNS, read_classic_csv

HEADER = ",".join(COLUMNS)
PLAIN = f"{HEADER}\n0,2097152,cuMemMap,1.25,1.2,2.5\n0,1073741824,cuMemCreate,1449.5,63,6164\n"
EXPECTED = [
    ["cuda:0", 2097152, "cuMemMap", 1.25, 1.2, 2.5],
    ["cuda:0", 1073741824, "cuMemCreate", 1449.5, 63.0, 6164.0],
]


def read(folder, content):
    path = folder / "classic.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    rows = read_classic_csv(path)
    return rows[["device", "size_bytes", "metric", "mean", "p50", "p95"]].to_numpy().tolist()


SAVED = {
    "plain": PLAIN,
    "BOM and CRLF": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac": PLAIN.replace("\n", "\r"),
    "Unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "German": "sep=;\n" + PLAIN.replace(",", ";").replace(".", ","),
    "title, blanks and a remark": "Driver 580,,,,,\n\n"
    + PLAIN.replace("2.5\n", "2.5\n,,,,,\n")
    + "Saved on Monday\n",
    "a row of units": PLAIN.replace("p95_us\n", "p95_us\n,B,,us,us,us\n"),
    "joined files": PLAIN.replace("2.5\n", f"2.5\n\ufeff{HEADER}\n"),
    "retyped header": PLAIN.replace(HEADER, "Device, Size Bytes, API, Avg (µs), P50 (µs), P95 (µs)").encode(
        "cp1252"
    ),
    "thousands": PLAIN.replace("1073741824", '"1,073,741,824"').replace(
        "1449.5,63,6164", '"1,449.50",63,"6,164"'
    ),
    "German thousands": PLAIN.replace(",", ";")
    .replace(".", ",")
    .replace("6164", "6.164")
    .replace("2097152", "2.097.152"),
    "scientific": PLAIN.replace("1073741824", "1.073741824E+09").replace("6164", "6.164E+03"),
    "whole numbers with decimals": PLAIN.replace("0,2097152", "0.00,2097152.00"),
    "other columns": "n,api,device,size_bytes,p95_us,p50_us,avg_us,note\n"
    "1,cuMemMap,0,2097152,2.5,1.2,1.25,fine\n2,cuMemCreate,cuda:0,1073741824,6164,63,1449.5\n",
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them_read_the_same(tmp_path, name):
    assert read(tmp_path, SAVED[name]) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header line"),
        (HEADER, "no rows"),
        (PLAIN.replace("p50_us", "median"), "lacks p50_us"),
        (
            PLAIN.replace("1073741824", "1.07E+09"),
            "line 3: size_bytes is 1.07E.09, which a spreadsheet has rounded",
        ),
        (PLAIN.replace("1.2,", "#VALUE!,"), "line 2: p50_us is '#VALUE!'"),
        (PLAIN.replace("1.2,", "-1.2,"), "line 2: p50_us"),
        (PLAIN.replace("1.2,", "nan,"), "line 2: p50_us"),
        (PLAIN.replace("1.25", '"1,25"'), "mixes decimal marks"),
        (PLAIN.replace("1.25", "1,25"), "line 2 has more cells"),
        (PLAIN[:-9], "line 3 has no p50_us"),
        (f'{HEADER}\n0,4096,mmap,"1,234","1,234","2,345"\n', "decimal comma or a thousands separator"),
        (b"PK\x03\x04", "Save the sheet as CSV"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


times = st.integers(0, 10**10).map(lambda nanoseconds: nanoseconds / 1000)
lines = st.lists(st.tuples(st.integers(4096, 1 << 40), times, times, times), min_size=1, max_size=4)
dialects = st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ".")])


@given(lines, dialects, st.booleans(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_dialect_round_trips(tmp_path, rows, dialect, grouped, encoding):
    delimiter, point = dialect
    marks = str.maketrans(".,", ",.") if point == "," else {}
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(COLUMNS)
    for size, *values in rows:
        cells = [format(value, ",.3f" if grouped else ".3f").translate(marks) for value in values]
        writer.writerow(["host", format(size, "," if grouped else "").translate(marks), "mmap", *cells])
    assert read(tmp_path, text.getvalue().encode(encoding)) == [
        ["host", size, "mmap", *v] for size, *v in rows
    ]


@given(st.integers(0, len(PLAIN)), st.binary(max_size=8), st.integers(0, 8))
def test_damage_gives_rows_or_a_clear_error(tmp_path, place, junk, removed):
    data = PLAIN.encode()
    try:
        rows = read(tmp_path, data[:place] + junk + data[place + removed :])
    except InputError as error:
        assert "classic.csv" in str(error)
    else:
        assert (
            any(row in EXPECTED for row in rows) or len(rows) == 1 or b"\n" in data[place : place + removed]
        )
