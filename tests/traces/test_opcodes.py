import re

from runner.traces import Space, opcodes
from runner.traces.opcodes import KINDS, Action, Flow, Kind, Unit, kind_of


def test_no_opcode_has_two_rows():
    assert sorted(re.findall(r"\b[A-Z]\w*", opcodes._TABLE)) == sorted(KINDS)


def test_a_row_holds_for_every_suffix():
    expected = Kind(Unit.LOAD_STORE, Action.STORE, Space.SHARED, no_result=True, hooked=True)
    assert kind_of("STS") == kind_of("STS.128") == expected
    assert kind_of("BRA.DIV") == Kind(Unit.NONE, Action.BRANCH, flow=Flow.BRANCH, no_result=True)
    assert kind_of("FUTURE.X") == kind_of("XMAD") == Kind()
