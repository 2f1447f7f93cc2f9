"""The CPU or the GPU, behind one array interface: NumPy or CuPy."""

import functools
import importlib.util
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.fft

from decode_ray.compute.memory import release_freed_memory
from decode_ray.errors import UserError

type Array = Any  # a NumPy or CuPy array


@dataclass(frozen=True)
class Device:
    name: str
    xp: Any
    fft: Any
    tile: int  # samples to work on at a time: what a CPU keeps in its cache, or enough to fill a GPU

    @property
    def is_gpu(self) -> bool:
        return self.name == "gpu"

    def keep_fourier_plans(self, count: int) -> None:
        """In this thread. CuPy keeps 16, and making another waits for the card."""
        if self.is_gpu:
            self.xp.fft.config.get_plan_cache().set_size(count)

    def release(self) -> None:
        """Hand back the memory that is kept for reuse, so that other processes may have it."""
        release_freed_memory()
        if self.is_gpu:
            self.xp.fft.config.get_plan_cache().clear()
            self.xp.get_default_memory_pool().free_all_blocks()


CPU = Device("cpu", np, scipy.fft, 2**15)


def has_cupy() -> bool:
    return importlib.util.find_spec("cupy") is not None


@functools.cache
def gpu_available() -> bool:
    if not has_cupy():
        return False
    import cupy

    try:
        return cupy.cuda.runtime.getDeviceCount() > 0
    except cupy.cuda.runtime.CUDARuntimeError:
        return False


@functools.cache
def get_device(name: str = "auto") -> Device:
    """The device called `cpu` or `gpu`; `auto` is the GPU where there is one."""
    if name == "cpu" or (name == "auto" and not gpu_available()):
        return CPU
    if not gpu_available():
        raise UserError("device is gpu, but CuPy finds none: install the cuda12 or cuda13 extra on a GPU machine")
    import cupy
    import cupyx.scipy.fft

    return Device("gpu", cupy, cupyx.scipy.fft, 2**22)


def device_of(array: Array) -> Device:
    return CPU if isinstance(array, np.ndarray) else get_device("gpu")


def to_host(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.get()
