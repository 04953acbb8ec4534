"""The choices, apart from precision, that say how the model is built."""

from dataclasses import dataclass

from tt_sceneseg.hardware.formats import Memory


@dataclass(frozen=True)
class Form:
    """Says how the model runs. Each preset names a form beside its plan, and the plan's values never change it."""

    memory: Memory  # where the activations lie between layers
    fused: bool  # our own kernels run the layers, wherever their types and the slots allow
    folded: bool  # each decoder block's upsampling and skip link are folded into its first convolution
    emulated: bool  # on the CPU, the blocks round as a device would


LAYER_BY_LAYER = Form(memory="dram", fused=False, folded=False, emulated=False)
ON_CHIP = Form(memory="l1", fused=True, folded=True, emulated=True)
