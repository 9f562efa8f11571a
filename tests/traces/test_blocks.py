import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner import traces as t
from runner.traces.blocks import lanes_of
from runner.traces.decode import decode_blocks

TABLE = [t.Instruction(16 * index, "OP", record=t.Record(index % 6)) for index in range(48)]
u32, u64 = st.integers(0, 2**32 - 1), st.integers(0, 2**64 - 1)
masks = st.sampled_from([0, 1, t.ALL_LANES, 0x80000001]) | u32


@st.composite
def accesses(draw, mask):
    own = draw(st.none() | masks.filter(lambda own: own != mask))
    lanes = lanes_of(mask if own is None else own)
    base, stride = draw(u64), draw(st.sampled_from([0, 4, -4, 2**15, 2**31, -(2**31), 2**50]))
    noise = draw(st.sampled_from([0, 0, 7]))
    addresses = tuple((base + lane * stride + lane**2 * noise) % 2**64 for lane in lanes)
    return t.Access(draw(st.sampled_from([t.Space.GLOBAL, t.Space.SHARED, t.Space.TEXTURE])), addresses, own)


@st.composite
def steps(draw):
    index, mask = draw(st.integers(0, len(TABLE) - 1)), draw(masks)
    boxes = st.lists(st.builds(t.Box, u64, u32, u32, st.integers(-(2**63), 2**63 - 1)), max_size=2).map(tuple)
    events = [
        st.none(),
        accesses(mask),
        st.builds(t.AsyncCopy, accesses(mask), accesses(mask)),
        st.builds(t.Barrier, u32, u32),
        st.builds(t.MemoryBarrier, st.sampled_from(t.BarrierAction), u32, u32, u32, st.integers(0, 65535)),
        st.builds(t.BulkCopy, st.sampled_from(t.BulkAction), u32, boxes, u32, u32, st.integers(0, 65535)),
    ]
    return index, mask, draw(events[TABLE[index].record if mask else 0])


@given(st.lists(st.lists(steps(), max_size=8), min_size=1, max_size=2))
def test_what_is_encoded_is_decoded(warps):
    encoders = [t.WarpEncoder() for _ in warps]
    for encoder, warp in zip(encoders, warps, strict=True):
        for index, mask, event in warp:
            encoder.execute(index, mask)
            if event is not None:
                encoder.add(index, mask, event)
    (block,) = decode_blocks(t.encode_block((1, 2, 3), encoders), TABLE)
    assert block == ((1, 2, 3), [[(TABLE[index], *rest) for index, *rest in warp] for warp in warps])


def test_the_bytes_are_those_of_the_manual():
    warp = t.WarpEncoder()
    warp.execute(0, 0b101)
    warp.execute(1, 0b101)
    warp.add(1, 0b101, t.Access(t.Space.GLOBAL, (4096, 4104)))
    warp.execute(1, 0b111)
    warp.add(1, 0b111, t.Access(t.Space.GLOBAL, (4000, 4010, 4004)))
    assert t.encode_block((7, 0, 0), [warp]) == b"".join(
        [
            struct.pack("<5I", 80, 7, 0, 0, 1),
            struct.pack("<2I", 2, 28),
            struct.pack("<6I", 0, 2, 0b101, 1, 1, 0b111),
            struct.pack("<BBqi", 0x10, 0x10, 4096, 4),
            struct.pack("<BBq2h", 0x11, 0x11, -96, 10, -6),
        ]
    )


def test_an_access_needs_one_address_for_each_lane():
    with pytest.raises(ValueError, match="1 addresses"):
        t.WarpEncoder().add(0, 0b11, t.Access(t.Space.GLOBAL, (0,)))
