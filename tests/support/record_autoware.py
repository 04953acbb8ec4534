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
    """A tensor of the state dict, from its name alone. The scales keep each layer's output near 1."""
    rng = np.random.default_rng(list(name.encode()))
    if len(shape) > 1:
        fan_in = shape[0] if "upsample" in name else np.prod(shape[1:])
        values = rng.standard_normal(shape, np.float32) * (2 / fan_in) ** 0.5
    else:
        values = rng.uniform(0.8, 1.4, shape) if name.endswith(("weight", "var")) else rng.uniform(-0.3, 0.3, shape)
    return torch.from_numpy(values.astype(np.float32))


def image():
    return torch.from_numpy(np.random.default_rng(0).standard_normal((1, 3, 320, 640), np.float32))


def picked(output):
    """The first and the last value, which lie in corners, and others at random."""
    places = np.random.default_rng(1).integers(0, output.numel(), VALUES - 2)
    return output.flatten()[[0, -1, *places]].tolist()


if __name__ == "__main__":
    import torchvision

    sys.path.append(str(Path(sys.argv[1], "Models")))
    from model_components.scene_seg_network import SceneSegNetwork

    pretrained = torchvision.models.efficientnet_b0
    torchvision.models.efficientnet_b0 = lambda weights: pretrained()  # its weights are replaced, so fetch none
    model, outputs = SceneSegNetwork().eval(), []
    model.load_state_dict({name: seeded(name, x.shape) if x.ndim else x for name, x in model.state_dict().items()})
    for part in model.children():
        part.register_forward_hook(lambda _part, _inputs, y: outputs.extend(y if isinstance(y, list) else [y]))
    with torch.no_grad():
        model.double()(image().double())
    lines = (
        f'"{name}": {json.dumps([float(f"{x:.9g}") for x in picked(y)])}'
        for name, y in zip(BLOCKS, outputs, strict=True)
    )
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
