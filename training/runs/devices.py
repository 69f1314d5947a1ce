"""Where a network runs, and in which type."""

import torch

from envs.support import UsageError, checks


def find_device(name: str) -> torch.device:
    try:
        device = torch.device(name.strip().lower())
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError):
        accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
        present = f"cpu or {accelerator.type}" if accelerator else "cpu"
        raise UsageError(f"there is no device {checks.show(name)} on this machine. Use --device {present}.") from None
    return device


def uses_bfloat16(dtype: str, device: torch.device) -> bool:
    """Resolve --dtype. Where bfloat16 is only emulated it is far slower than float32."""
    if dtype != "auto":
        return dtype == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return device.type == "cpu" and bool(native())
