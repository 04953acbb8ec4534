"""Whether the full-size network fits the device, by ttnn's graph capture without dispatch. Nothing is computed."""

from common import context, opened, print_heading, print_row

from tt_sceneseg.device import choose_backend
from tt_sceneseg.tt.model import TtSceneSeg

name = choose_backend()
run = context(name)
with opened(name) as backend:
    import ttnn

    room = ttnn.get_memory_view(backend.device, ttnn.BufferType.L1).total_bytes_per_bank
    print(f"A core has {room >> 10} KiB of L1 for tensors and circular buffers.")
    frame = backend.upload(run.samples[0].image.device_input(), "uint8", "row_major")
    print_heading(["kernels", "programs", "peak L1 a core, KiB"])
    for kernels in (True, False):
        model = TtSceneSeg(run.weights, stem_kernel=kernels, se_kernel=kernels)
        captured = backend.capture(lambda model=model: model(frame).tensor)
        print_row(
            "on" if kernels else "off", sum(len(call.launches) for call in captured.calls), captured.peak_l1_bytes >> 10
        )
        assert captured.peak_l1_bytes <= room
