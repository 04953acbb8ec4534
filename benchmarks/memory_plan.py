"""Whether the full-size network fits the device, by ttnn's graph capture without dispatch. Nothing is computed."""

from common import KNOBS, opened, print_heading, print_row
from support import seeded_context

from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.tt.model import TtSceneSeg

name = choose_target().name
run = seeded_context(name)
with opened(name) as backend:
    import ttnn

    room = ttnn.get_memory_view(backend.device, ttnn.BufferType.L1).total_bytes_per_bank
    print(f"A core has {room >> 10} KiB of L1 for tensors and circular buffers.")
    frame = backend.upload(run.samples[0].image.device_input(), "uint8", "row_major")
    print_heading(["knob", "programs", "peak L1 a core, KiB"])
    for label, knobs in (KNOBS | {"kernels off": {"stem_kernel": False, "se_kernel": False}}).items():
        model = TtSceneSeg(run.weights, **knobs)
        captured = backend.capture(lambda model=model: model(frame).tensor)
        programs, peak = len(captured.launches), captured.peak_l1_bytes
        print_row(label, programs, peak >> 10)
        assert peak <= room, f"{label} does not fit"
