"""Choosing where to compute."""

from typing import Any

import torch
from numpy.typing import NDArray

from stimdrive.base.errors import StimdriveError, quoted


def find_devices(name: str = "auto") -> list[torch.device]:
    """The devices that `name` stands for. `auto` prefers a GPU, and `cuda` is every visible one."""
    gpus = (
        [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    )
    choices = {"cuda": gpus} if gpus else {}
    choices |= {"mps": ["mps"]} if torch.backends.mps.is_available() else {}
    choices |= {"cpu": ["cpu"]} | {gpu: [gpu] for gpu in gpus}
    if name != "auto" and name not in choices:
        raise StimdriveError(
            f"--device {quoted(name)} is not available. This machine has: {', '.join(choices)}."
        )
    return [torch.device(device) for device in choices.get(name, next(iter(choices.values())))]


def ridge_device(name: str) -> torch.device:
    """One device for ridge. Not MPS, which has neither float64 nor an eigendecomposition."""
    first = find_devices(name)[0]
    return torch.device("cpu") if first.type == "mps" else first


def native_precisions(device: torch.device) -> list[str]:
    """The precisions below float32 that `device` multiplies in hardware, fastest first."""
    if device.type == "cuda":
        return ["bfloat16"] if torch.cuda.get_device_capability(device) >= (8, 0) else []
    if not has_onednn(device):
        return []
    flags = torch.cpu.get_capabilities()
    needs = {"int8": ("avx2",), "bfloat16": ("avx512_bf16", "amx_bf16")}
    return [precision for precision, names in needs.items() if any(flags.get(name) for name in names)]


def has_onednn(device: torch.device) -> bool:
    """Whether oneDNN's pre-packed x86 matrix products serve this device."""
    x86 = torch.cpu.get_capabilities().get("architecture") == "x86_64"
    return device.type == "cpu" and x86 and torch.backends.mkldnn.is_available()


def has_avx512() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_f"))


def has_vnni() -> bool:
    """Whether the CPU sums int8 products straight into 32 bits."""
    flags = torch.cpu.get_capabilities()
    return bool(flags.get("avx512_vnni") or flags.get("avx_vnni"))


def describe_hardware(devices: list[torch.device]) -> str:
    first = devices[0]
    if first.type == "cuda":
        return f"{len(devices)} x {torch.cuda.get_device_name(first)}"
    return "Apple GPU" if first.type == "mps" else f"CPU ({torch.cpu.get_capabilities().get('cpu_name')})"


def to_device(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """Copy an array to a device. From pinned memory, a GPU takes it without stalling its queue."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)
