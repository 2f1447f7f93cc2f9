"""Run the banks' searches side by side on a GPU, and one after another on a CPU.

A search is a generator that yields before it waits for the device. The follow-up kernels are long and narrow, so on
one stream they would leave most of a GPU idle, and the host with it.
"""

import functools
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from decode_ray.compute.device import Array, Device, to_host

type Work[T] = Generator[None, None, T]

_FFT_PLANS = 128  # CuPy keeps 16, fewer than one search uses, and would plan every transform anew


def fetched(array: Array) -> Work[np.ndarray]:
    """`array` on the host, after the other searches have had their turn."""
    yield
    return to_host(array)


def finish[T](work: Work[T]) -> T:
    while True:
        try:
            next(work)
        except StopIteration as stop:
            return stop.value


@functools.cache
def _stream(device: Device, index: int) -> Any:
    return device.xp.cuda.Stream()


def finish_all[T](works: Sequence[Work[T]], device: Device) -> list[T]:
    """Each one's result. Fourier transforms must come before its first yield: streams cannot share their plans."""
    if not device.is_gpu:
        return [finish(work) for work in works]
    plans = device.xp.fft.config.get_plan_cache()
    if 0 < plans.get_size() < _FFT_PLANS:
        plans.set_size(_FFT_PLANS)
    for work in works:
        next(work)
    device.xp.cuda.get_current_stream().synchronize()
    results: dict[int, T] = {}
    while len(results) < len(works):
        for index, work in enumerate(works):
            if index not in results:
                with _stream(device, index):
                    try:
                        next(work)
                    except StopIteration as stop:
                        results[index] = stop.value
    return [results[index] for index in range(len(works))]
