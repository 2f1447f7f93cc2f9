"""Shares the work of kernels, which release Python's lock, among the cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from decode_ray.compute.device import Device


def core_count() -> int:
    """The cores that this process may use. Ray sets OMP_NUM_THREADS for each actor, and so may a user."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) else cores


def in_parallel[Item, Result](work: Callable[[Item], Result], items: Iterable[Item], device: Device) -> list[Result]:
    """The results, in order. A GPU takes the items one after another."""
    if device.is_gpu or core_count() == 1:
        return list(map(work, items))
    with ThreadPoolExecutor(core_count()) as pool:
        return list(pool.map(work, items))
