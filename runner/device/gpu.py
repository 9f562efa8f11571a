"""An opened GPU."""

from contextlib import AbstractContextManager
from typing import Any

from runner.device.compiler import compile_cubin
from runner.device.driver import CudaError, call, cu
from runner.device.host import Host
from runner.device.inventory import driver_installed, missing_ordinal_error, no_gpu_error


class _Current:
    """Built once for each GPU: making a generator and a handle each time shows in a small copy."""

    def __init__(self, context: int) -> None:
        self._context = cu.CUcontext(context)

    def __enter__(self) -> None:
        call(cu.cuCtxPushCurrent, self._context)

    def __exit__(self, *exception: object) -> None:
        cu.cuCtxPopCurrent()  # Unchecked, so that a failed context does not hide the error that broke it.


class Gpu:
    """A GPU's primary context, retained for the life of the process. Opening does not make it current."""

    def __init__(self, ordinal: int = 0) -> None:
        if not driver_installed():
            raise no_gpu_error()
        try:
            call(cu.cuInit, 0)
        except (CudaError, RuntimeError) as error:
            raise no_gpu_error(str(error)) from error
        count = call(cu.cuDeviceGetCount)
        if not 0 <= ordinal < count:
            raise missing_ordinal_error(ordinal, count) if count else no_gpu_error()
        self.ordinal = ordinal
        self.label = f"cuda:{ordinal}"
        self.handle = call(cu.cuDeviceGet, ordinal)
        self.name: str = call(cu.cuDeviceGetName, 256, self.handle).split(b"\0")[0].decode()
        self.context = int(call(cu.cuDevicePrimaryCtxRetain, self.handle))
        self._current = _Current(self.context)
        self._modules: dict[str, Any] = {}

    def make_current(self) -> None:
        call(cu.cuCtxSetCurrent, cu.CUcontext(self.context))

    def current(self) -> AbstractContextManager[None]:
        """Make the context current for the block, then restore the caller's."""
        return self._current

    def attribute(self, name: str) -> int:
        """A device attribute, named without its prefix: `MULTIPROCESSOR_COUNT`."""
        attribute = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call(cu.cuDeviceGetAttribute, attribute, self.handle))

    @property
    def compute_capability(self) -> int:
        """90 is 9.0."""
        return self.attribute("COMPUTE_CAPABILITY_MAJOR") * 10 + self.attribute("COMPUTE_CAPABILITY_MINOR")

    def free_bytes(self) -> int:
        with self.current():
            return int(call(cu.cuMemGetInfo)[0])

    def synchronize(self) -> None:
        with self.current():
            call(cu.cuCtxSynchronize)

    def allocation_properties(self) -> Any:
        """The CUmemAllocationProp of ordinary memory on this GPU."""
        properties = cu.CUmemAllocationProp()
        properties.type = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        self._locate(properties.location)
        return properties

    def read_write_access(self) -> Any:
        """The CUmemAccessDesc that lets this GPU read and write a mapping."""
        access = cu.CUmemAccessDesc()
        access.flags = cu.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        self._locate(access.location)
        return access

    def granularity(self, kind: str | None = None) -> int:
        """The `recommended` (the default) or `minimum` granularity of VMM allocations."""
        flag = self.granularity_flag(kind)
        return int(call(cu.cuMemGetAllocationGranularity, self.allocation_properties(), flag))

    def granularity_flag(self, kind: str | None) -> Any:
        name = f"CU_MEM_ALLOC_GRANULARITY_{(kind or 'recommended').upper()}"
        return getattr(cu.CUmemAllocationGranularity_flags, name)

    def kernel(self, source: str, name: str) -> Any:
        """The loaded CUfunction of an `extern "C"` kernel in `source`."""
        with self.current():
            if source not in self._modules:
                cubin = compile_cubin(source, self.compute_capability)
                self._modules[source] = call(cu.cuModuleLoadData, cubin)
            return call(cu.cuModuleGetFunction, self._modules[source], name.encode())

    def _locate(self, location: Any) -> None:
        location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        location.id = self.ordinal


Device = Gpu | Host
