"""Runs every kernel on the CPU, and then compiles it for sm_70 with the argument types that it was given."""

import ctypes
import importlib.util
import pkgutil
import sys
from pathlib import Path
from typing import Any

import numba

import decode_ray
from decode_ray.compute.kernels import kernel
from decode_ray.features.samples import SampleMaker


def every_kernel() -> dict[str, kernel]:
    names = [one.name for one in pkgutil.walk_packages(decode_ray.__path__, "decode_ray.")]
    files = {name: importlib.util.find_spec(name).origin for name in names}
    with_kernels = [name for name, file in files.items() if "\n@kernel\n" in Path(file).read_text()]
    found = (value for name in with_kernels for value in vars(importlib.import_module(name)).values())
    return {f"{one.function.__module__}.{one.function.__name__}": one for one in found if isinstance(one, kernel)}


def run_on_cpu() -> None:
    short = {"sampling.duration_years": 0.25, "features": {"tracks": True, "inspirals": True, "depth": 0.1}}
    for changes in ({}, {"waveform.family": "krz"}, {"waveform.family": "kerr"}):
        maker = SampleMaker(decode_ray.load_settings("paper", short | changes).recipe)
        for index in (0, 2, 4):
            maker.row("test", index)
    slow = {
        "mass_msun": 1e6,
        "spin": 0.5,
        "p0": 20,
        "e0": 0.1,
        "y0": 0.5,
        "theta_s": 1,
        "phi_s": 1,
        "theta_k": 2,
        "phi_k": 2,
    }
    reference = decode_ray.load_settings(
        None, {"waveform.family": "kerr", "engine": "reference", "sampling.duration_years": 0.01}
    )
    decode_ray.observe(slow, settings=reference)


def compile_for_v100(one: kernel, signature: tuple[Any, ...], tools: Path) -> None:
    from cupyx.jit import _compile, _cuda_types

    types = tuple(
        _cuda_types.CArray(str(kind.dtype), kind.ndim, kind.layout == "C", True)
        if isinstance(kind, numba.types.Array)
        else _cuda_types.Scalar(str(kind))
        for kind in signature
    )
    result = _compile.transpile(one.on_gpu._func, ['extern "C"', "__global__"], "numpy", types, _cuda_types.void)
    folders = [tools / "nvidia/cuda_runtime/include", own := tools / "cupy/_core/include", *own.glob("cupy/_cccl/*")]
    options = [*(f"-I{folder}" for folder in folders), *result.options, "--std=c++17", "-default-device", "-arch=sm_70"]
    # By name, since CuPy would take the newest NVRTC on the machine, and CUDA 13's has no sm_70.
    nvrtc, program = ctypes.CDLL(tools / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"), ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), result.code.encode(), b"kernel.cu", 0, None, None)
    if nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*map(str.encode, options))):
        nvrtc.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(2**22))
        sys.exit(f"{log.value.decode()}\n{one.function.__name__} does not compile")


if __name__ == "__main__":
    kernels = every_kernel()
    run_on_cpu()
    sys.path.insert(0, sys.argv[1])  # only now, so that the work above stays on the CPU
    for name in [name for name in sys.modules if name.partition(".")[0] == "cuda"]:
        del sys.modules[name]  # torch brings the bindings of another CUDA, which Python loads as it starts
    if idle := [name for name, one in kernels.items() if not one.on_cpu.signatures]:
        sys.exit(f"nothing in run_on_cpu calls {', '.join(idle)}")
    for name, one in kernels.items():
        for signature in one.on_cpu.signatures:
            compile_for_v100(one, signature, Path(sys.argv[1]))
        print(f"{name} compiles for sm_70")
