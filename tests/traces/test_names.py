import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.traces import short_name


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("add", "add"),
        ("f", "f"),  # also the mangled name of the type float
        ("_Z3addPf", "add"),
        ("_ZN2ns12_GLOBAL__N_14gemmILi128EEEvPf", "gemm"),
        ("_Z1kILi3EENSt9enable_ifIXltT_Li5EEvE4typeEv", "k"),
        ("_Z9cut", "_Z9cut"),
        ("void ns::(anonymous namespace)::gemm<128, 64>(int (&) [2])", "gemm"),
        ("void <unnamed>::softmax<float>(float*)", "softmax"),
        ("std::enable_if<!(false), void>::type internal::gemvx::kernel<int, 7>(Params<float>)", "kernel"),
        ("std::enable_if<(3)<(5), void>::type k<3>()", "k"),
        ("void at::map<4, at::f(at::T&)::{lambda()#1}::operator()() const::{lambda(int)#2}>(int)", "map"),
        ("void cutlass::Kernel2<cutlass_80_tensorop<float, (Layo", "Kernel2"),
        ("nvjet_hsh_128x256_64x4_2x1_v_bz_coopA_TNT", "nvjet_hsh_128x256_64x4_2x1_v_bz_coopA_TNT"),
    ],
)
def test_a_short_name_has_no_type_namespace_template_or_parameters(name, short):
    assert short_name(name) == short


@given(st.text("_ZN3ak<>()[]: \0", min_size=1, max_size=12))
def test_any_name_has_a_short_one(name):
    assert short_name(name)
