import pytest

from runner.device import compiler
from runner.errors import InputError
from runner.workloads.vmm.conditions import BUSY_SOURCE


@pytest.fixture(autouse=True)
def nvrtc():
    try:
        compiler.nvrtc_version()
    except InputError as error:
        pytest.skip(str(error))


def test_a_cubin_is_compiled_once_for_each_architecture(monkeypatch):
    cubin = compiler.compile_cubin(BUSY_SOURCE, 90)
    assert cubin.startswith(b"\x7fELF") and cubin != compiler.compile_cubin(BUSY_SOURCE, 80)
    monkeypatch.setattr(compiler, "_compile", None)
    assert compiler.compile_cubin(BUSY_SOURCE, 90) == cubin


def test_a_compile_error_carries_the_log():
    with pytest.raises(compiler.CompileError, match="undeclared_name"):
        compiler.compile_cubin("__global__ void k() { undeclared_name(); }", 90)
