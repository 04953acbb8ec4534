"""Record outputs of Autoware's own SceneSeg definition, in float64 on seeded weights. It needs torchvision.

    python tests/support/record_autoware.py CHECKOUT

CHECKOUT is autowarefoundation/autoware.privately-owned-vehicles. The recording is of its commit 2aed28b.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch

RECORDED = Path(__file__).parent.parent / "data" / "autoware_outputs.json"
VALUES = 50  # of each output
BLOCKS = ["stem", "mbconv02", "mbconv04", "mbconv07", "top", "context", "decoder2", "decoder4"]


def seeded(name, shape):
    """Make a tensor of the state dict from its name alone. The scales keep each layer's output near 1."""
    rng = np.random.default_rng(list(name.encode()))
    if len(shape) > 1:
        fan_in = shape[0] if "upsample" in name else np.prod(shape[1:])
        values = rng.standard_normal(shape, np.float32) * (2 / fan_in) ** 0.5
    elif name.endswith(("weight", "var")):  # a BatchNorm's scale or variance
        values = rng.uniform(0.8, 1.4, shape)
    else:
        values = rng.uniform(-0.3, 0.3, shape)
    return torch.from_numpy(values.astype(np.float32))


def image():
    return torch.from_numpy(np.random.default_rng(0).standard_normal((1, 3, 320, 640), np.float32))


def picked(output):
    """Return the first and the last value, which lie in corners, and others at random."""
    places = np.random.default_rng(1).integers(0, output.numel(), VALUES - 2)
    return output.flatten()[[0, -1, *places]].tolist()


def autowares_model(checkout):
    """Build Autoware's own definition of the network, with seeded weights."""
    import torchvision

    sys.path.append(str(Path(checkout, "Models")))
    from model_components.scene_seg_network import SceneSegNetwork

    efficientnet = torchvision.models.efficientnet_b0
    torchvision.models.efficientnet_b0 = lambda weights: efficientnet()  # its weights are replaced, so fetch none
    model = SceneSegNetwork().eval()
    state = model.state_dict()
    for name, tensor in state.items():
        if tensor.ndim:  # the others are BatchNorm's counters
            state[name] = seeded(name, tensor.shape)
    model.load_state_dict(state)
    return model.double()


def outputs_of_parts(model):
    """Run the model, and return the outputs of its parts in the order of `BLOCKS`."""
    outputs = []

    def keep(_part, _inputs, output):
        outputs.extend(output if isinstance(output, list) else [output])

    for part in model.children():
        part.register_forward_hook(keep)
    with torch.no_grad():
        model(image().double())
    return outputs


def main():
    outputs = outputs_of_parts(autowares_model(sys.argv[1]))
    lines = []
    for name, output in zip(BLOCKS, outputs, strict=True):
        rounded = [float(f"{value:.9g}") for value in picked(output)]
        lines.append(f'"{name}": {json.dumps(rounded)}')
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
