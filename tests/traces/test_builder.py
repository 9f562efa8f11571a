from runner import traces as t
from runner.traces.builder import dispatch_order
from support.cli import ROOT
from support.trace_samples import steps_of


def test_the_blocks_of_a_cluster_come_together():
    order = dispatch_order(t.Kernel("k", grid=(2, 4, 1), block=(32, 1, 1), cluster=(1, 2, 1)))
    assert [position[:2] for position in order][:5] == [(0, 0), (0, 1), (1, 0), (1, 1), (0, 2)]


def test_the_last_warp_has_only_the_lanes_of_the_block(tmp_path):
    builder = t.TraceBuilder(tmp_path)
    builder.launch(lambda warp: warp.op("LDS.64", "R2 R3", "R0", address=256 * warp.index), block=34)
    last = steps_of(builder.finish())[-1]
    assert (last.mask, last.event) == (0b11, t.Access(t.Space.SHARED, (256, 264)))


def test_the_example_in_the_manual_runs(tmp_path, monkeypatch, capsys):
    manual = (ROOT / "docs" / "trace-format.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec(manual.split("```python\n")[1].split("```")[0], {})
    assert capsys.readouterr().out.splitlines()[:2] == ["strided_read 48", "(0, 0, 0) LDG.E (65536, 65600)"]
