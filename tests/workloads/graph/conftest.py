import pytest

from runner.workloads.graph import kernels


@pytest.fixture
def break_kernel(monkeypatch):
    def replace(right, wrong):
        assert kernels.SOURCE.count(right) == 1
        monkeypatch.setattr(kernels, "SOURCE", kernels.SOURCE.replace(right, wrong))

    return replace
