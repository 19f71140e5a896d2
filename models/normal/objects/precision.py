"""Half precision, where the processor has it. Elsewhere it is emulated, and far slower."""

import torch


def has_bfloat16() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
