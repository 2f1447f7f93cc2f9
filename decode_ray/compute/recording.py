"""GPU work that is recorded once as a CUDA graph, and then replayed with no Python between its kernels."""

from collections.abc import Callable

import numpy as np

from decode_ray.compute.device import Array, Device


class Recording:
    """What `function` does on a GPU, with a stream, memory and Fourier plans of its own, so that several can overlap.

    The function must read its inputs from arrays that outlive it, and never copy to or from the host. Sorting and
    matrix products cannot be recorded: `decode_ray.compute.tables` has both.
    """

    def __init__(self, function: Callable[[], Array], device: Device) -> None:
        cuda, plans = device.xp.cuda, device.xp.fft.config.get_plan_cache()
        self._stream, self._memory = cuda.Stream(non_blocking=True), cuda.MemoryPool()
        cuda.get_current_stream().synchronize()
        plans.clear()
        with self._stream, cuda.using_allocator(self._memory.malloc):
            function()  # to compile its kernels and plan its transforms
            self._stream.synchronize()
            self._stream.begin_capture()
            try:
                self._result = function()
            finally:
                self._graph = self._stream.end_capture()
        self._plans = [plans[key] for key, _ in list(plans)]
        plans.clear()

    def start(self) -> None:
        """Its inputs must be ready."""
        self._graph.launch(self._stream)

    def result(self) -> np.ndarray:
        return self._result.get(stream=self._stream)
