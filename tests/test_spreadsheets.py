import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner import spreadsheets
from runner.spreadsheets import NoHeader, read_table, was_rounded, whole_number


def rows_of(text):
    return list(read_table(io.StringIO(text), ["a", "b"]).rows)


@given(
    st.sampled_from(",;\t|"), st.lists(st.lists(st.text('x1,;"|\t\n', max_size=3), max_size=4), max_size=5)
)
def test_cells_and_line_numbers_are_those_of_the_csv_module(delimiter, rows):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(
        [["Title"], ["A", "b", "c", "d"], *rows]
    )
    reader = csv.reader(io.StringIO(text.getvalue()), delimiter=delimiter)
    expected = [(reader.line_num, "\0".join(row).rstrip("\0")) for row in reader if "".join(row).strip()][2:]
    assert [(line, "\0".join(cells).rstrip("\0")) for line, cells in rows_of(text.getvalue())] == expected


def test_a_long_table_is_read_in_pieces(monkeypatch):
    monkeypatch.setattr(spreadsheets, "_LINES_AT_ONCE", 2)
    assert rows_of("a,b\n1\n\n2,3,4\n5,6\n\n\n7,8") == [
        (2, ["1", ""]),
        (4, ["2", "3", "4"]),
        (5, ["5", "6", ""]),
        (8, ["7", "8"]),
    ]


def test_a_piece_does_not_end_inside_a_cell(monkeypatch):
    monkeypatch.setattr(spreadsheets, "_LINES_AT_ONCE", 2)
    assert rows_of('a,b\n1,2\n3,"x\ny"\n5,6') == [(2, ["1", "2"]), (4, ["3", "x\ny"]), (5, ["5", "6"])]


def test_a_table_has_limits(monkeypatch):
    assert rows_of("a,b\n1," + "2" * 65534)[0][1][1] == "2" * 65534
    with pytest.raises(ValueError, match="line 2: the next line is past the limit of 65,536 characters"):
        rows_of("a,b\n1,2\n1," + "2" * 65535)
    monkeypatch.setattr(spreadsheets, "_SPARE_BLANK_ROWS", 2)
    assert len(rows_of("a,b\n" + "1,2\n\n" * 9)) == 9
    with pytest.raises(ValueError, match="line 4: it has over 2 more blank rows"):
        rows_of("a,b\n\n,\n\n1,2")


def test_damage_inside_a_number_does_not_shorten_it():
    ((_, (_, size)),) = rows_of("a,b\n1,10\x0048\n")
    assert whole_number(size) is None


def test_what_is_wrong_with_a_table_is_named():
    with pytest.raises(NoHeader) as raised:
        rows_of("title\na;c\n1;2\n")
    assert (raised.value.line, raised.value.missing) == (2, ["b"])
    with pytest.raises(ValueError, match="line 1: two columns are named b"):
        rows_of("a,b,B\n")
    with pytest.raises(ValueError, match="a quote is open"):
        rows_of('a,b\n1,"2\n')


@pytest.mark.parametrize("cell", ["1,048,576.00", "1.048.576", "1 048 576,0", "1'048'576", "1.048576E+06"])
def test_a_whole_number_is_the_same_in_any_locale(cell):
    assert whole_number(cell) == 1 << 20 and not was_rounded(whole_number(cell))
