"""Whether the installed libraries can drive this machine's GPUs, found by trying them."""

import warnings

import pynvml

_ADVICE = "Install the extra that suits the card, as ./run does (cuda12 for a V100), or pass --gpus 0"


def _add_on_each(library: str) -> None:
    if library == "torch":
        import torch

        for index in range(max(torch.cuda.device_count(), 1)):
            torch.ones(2, device=f"cuda:{index}").sum().item()
        return
    import cupy

    for index in range(cupy.cuda.runtime.getDeviceCount()):
        with cupy.cuda.Device(index):
            float((cupy.ones(2) + 1).sum())


def gpu_fault(library: str) -> str | None:
    """One line on why `torch` or `cupy` cannot run a kernel here. None if it can."""
    try:
        with warnings.catch_warnings(action="ignore"):
            _add_on_each(library)
    except Exception as error:  # of the driver, the compiler or a missing library
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:160].rstrip(".")
        return f"the installed {library} cannot drive this GPU ({cause}). {_ADVICE}"
    return None


def least_gpu_bytes() -> int:
    pynvml.nvmlInit()
    cards = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
    return min(int(pynvml.nvmlDeviceGetMemoryInfo(card).total) for card in cards)
