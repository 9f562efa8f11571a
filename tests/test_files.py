import gzip
import io
import lzma
from contextlib import nullcontext
from itertools import takewhile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.files import as_text, line_batches, unpacked


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@given(title=st.text("aZ ÄÖÜßéµ°±€“”?", max_size=8))
def test_the_shortest_text_is_decoded_as_it_was_saved(encoding, title):
    text = "title: " + " ".join(title)  # two Windows letters in a row can happen to be valid UTF-8
    assert as_text(io.BytesIO(text.encode(encoding))).read() == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_a_table_needs_no_byte_order_mark(encoding):
    text = "Größe\nAction,Pointer,Size\nallocate,0x10,4\u00a0096\n"
    assert as_text(io.BytesIO(text.encode(encoding)), table=True).read() == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_terminal_escapes_do_not_change_a_tables_encoding(encoding):
    text = "device,size_bytes,api,avg_us,p50_us,p95_us\n0,4096,xa bé \x1b[2Jµs ,1,2,3\n"
    assert as_text(io.BytesIO(text.encode(encoding)), table=True).read() == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_sample_may_end_anywhere(encoding):
    text = "Action;Pointer;Size\n" + "allocate;0x10;4\u202f096\n" * 20
    for sample in range(200, 260):
        assert as_text(io.BytesIO(text.encode(encoding)), table=True, sample=sample).read() == text


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress])
def test_compression_is_told_by_content(tmp_path, pack):
    (tmp_path / "file").write_bytes(pack(b"content"))
    with unpacked(tmp_path / "file") as file:
        assert file.read() == b"content"


@given(st.text("a\n", max_size=30), st.integers(1, 8))
def test_lines_come_whole_until_one_is_too_long(text, longest):
    expected, found = text.splitlines(), []
    short = list(takewhile(lambda line: len(line) <= longest, expected))
    with nullcontext() if short == expected else pytest.raises(ValueError, match="past the limit"):
        for batch in line_batches(io.StringIO(text), longest):
            found += batch
    assert found == short
