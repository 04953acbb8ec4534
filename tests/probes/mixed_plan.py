"""A probe of blocks with types and fidelities that neither preset has, as `tune` mixes them."""

from tt_sceneseg.probes import variant
from tt_sceneseg.probes.blocks import BothPresets
from tt_sceneseg.reference.config import BLOCKS
from tt_sceneseg.tt.precision_plan import FAST, with_rules

RULES = {
    "mbconv01.project": {"activations": "float32"},
    "mbconv02.expand": {"weights": "bfloat8_b", "activations": "float32", "fidelity": "HiFi3"},
    "mbconv02.depthwise": {"weights": "float32", "fidelity": "HiFi2"},
    "mbconv02.project": {"weights": "bfloat8_b", "fidelity": "HiFi3"},
    "mbconv03.project": {"activations": "bfloat8_b"},
    "mbconv04.depthwise": {"activations": "float32", "fidelity": "LoFi"},
    "mbconv04.project": {"weights": "float32", "activations": "bfloat8_b"},
    "decoder4.conv0": {"fidelity": "LoFi"},
}


class Mixed(BothPresets):
    stock = None

    @variant(max_rel_err=0.1)
    def fast(self, backend):
        return self.model(with_rules(FAST, RULES))


def cases(context):
    return [Mixed(context, block) for block in BLOCKS if block.name in ("mbconv02", "mbconv04", "decoder4")]
