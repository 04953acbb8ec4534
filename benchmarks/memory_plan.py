"""Says whether the full-size network fits L1, by ttnn's graph capture without dispatch. Nothing is computed."""

from common import KNOBS, l1_bytes, opened, print_heading, print_row
from support import seeded_context

from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.tt.model import TtSceneSeg

KIB = 1024
FORMS = KNOBS | {"kernels off": {"stem_kernel": False, "se_kernel": False}}


def capture(backend, model, frame):
    return backend.capture(lambda: model(frame).tensor)


def main():
    target = choose_target()
    context = seeded_context(target.name)
    with opened(target.name) as backend:
        room = l1_bytes(backend)
        print(f"A core has {room // KIB} KiB of L1 for tensors and circular buffers.")
        frame = backend.upload(context.samples[0].image.device_input(), "uint8", "row_major")
        print_heading(["knob", "programs", "peak L1 a core, KiB"])
        for label, knobs in FORMS.items():
            captured = capture(backend, TtSceneSeg(context.weights, **knobs), frame)
            print_row(label, len(captured.launches), captured.peak_l1_bytes // KIB)
            assert captured.peak_l1_bytes <= room, f"{label} does not fit"


if __name__ == "__main__":
    main()
