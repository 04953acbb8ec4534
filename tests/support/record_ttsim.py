"""Record what ttsim's matrix unit returns for the operands below: `python tests/support/record_ttsim.py`."""

from pathlib import Path

import numpy as np

RECORDED = Path(__file__).parent.parent / "data" / "ttsim_matmuls.npz"
CASES = [(32, fidelity) for fidelity in ("LoFi", "HiFi2", "HiFi3", "HiFi4")] + [(27, "HiFi4"), (1152, "HiFi4")]


def operands(depth):
    rng = np.random.default_rng(depth)
    a, b = rng.standard_normal((8, depth), np.float32), rng.standard_normal((depth, 32), np.float32)
    return a * (rng.random(a.shape) > 0.1) * 2.0 ** rng.integers(-4, 5, a.shape), b


if __name__ == "__main__":
    from tt_sceneseg.hardware.device import close_device, open_device

    device, outputs = open_device(), {}
    import ttnn

    from tt_sceneseg.backends.ttnn_device import TtnnBackend

    backend = TtnnBackend(device)
    for depth, fidelity in CASES:
        a, b = (backend.upload(each.astype(np.float32)) for each in operands(depth))
        config = ttnn.WormholeComputeKernelConfig(
            math_fidelity=getattr(ttnn.MathFidelity, fidelity), fp32_dest_acc_en=True
        )
        one_block = backend._matmul_plan(a, b, None)
        outputs[f"{depth}_{fidelity}"] = backend.download(
            ttnn.matmul(a, b, program_config=one_block, compute_kernel_config=config)
        )
    np.savez_compressed(RECORDED, **outputs)
    close_device(device)
