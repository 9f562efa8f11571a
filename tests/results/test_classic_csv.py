from concurrent.futures import ThreadPoolExecutor

import pytest

from runner.errors import InputError
from runner.results.classic_csv import HEADER, append, append_owed, catch_up, check, owe

LINE = ["0", "2097152", "cuMemMap", "1.000", "2.000", "3.000"]


def test_parallel_writers_give_one_header_and_whole_lines(tmp_path):
    path = tmp_path / "new" / "a.csv"
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: append(path, [LINE] * 5), range(40)))
    assert path.read_text().splitlines() == [HEADER, *[",".join(LINE)] * 200]


@pytest.mark.parametrize(
    ("before", "added"),
    [
        ("", f"{HEADER}\n%s\n"),
        (HEADER, "\n%s\n"),
        (f"\ufeff{HEADER}\r\n", "%s\r\n"),
        (f"{HEADER.upper()}\n", "%s\n"),
    ],
)
def test_a_file_as_an_editor_saved_it_is_continued_in_its_own_style(tmp_path, before, added):
    (path := tmp_path / "a.csv").write_bytes(before.encode())
    check(path)
    append(path, [LINE])
    assert path.read_bytes().decode() == before + added % ",".join(LINE)


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", HEADER.replace(",", ";").encode(), b"\xff\xfe\0\1"])
def test_another_header_is_refused_and_the_file_untouched(tmp_path, content):
    (path := tmp_path / "a.csv").write_bytes(content)
    for attempt in (lambda: check(path), lambda: append(path, [LINE])):
        with pytest.raises(InputError, match="not the header"):
            attempt()
    assert path.read_bytes() == content


@pytest.mark.parametrize("keeper_first", [True, False])
def test_a_job_that_is_stored_while_another_command_catches_up_is_appended_once(tmp_path, keeper_first):
    path = tmp_path / "a.csv"
    owe(path, [LINE], tmp_path)
    steps = [lambda: append_owed(path, tmp_path), lambda: catch_up(path, {tmp_path: [LINE]})]
    for step in steps if keeper_first else reversed(steps):
        step()
    assert path.read_text().splitlines() == [HEADER, ",".join(LINE)]
