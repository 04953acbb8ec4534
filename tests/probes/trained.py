"""A probe of the preset `fast` alone: each block, and the whole encoder under its own classifier."""

from tt_sceneseg.probes import blocks, network, variant
from tt_sceneseg.reference import imagenet
from tt_sceneseg.reference.assets import imagenet_checkpoint
from tt_sceneseg.reference.config import BLOCKS, ENCODER


class Block(blocks.BothPresets):
    stock = None
    timed = False


class Classified(network.BothPresets):
    stock = kernel = None
    timed = False

    @variant(max_rel_err=network.FAST_LIMIT)
    def fast(self, backend):
        return self.model(preset="fast")

    def checks(self, trial):
        yield from super().checks(trial)
        weight, bias = imagenet.read_classifier(imagenet_checkpoint())
        found, wanted = ((weight @ top[0, 0].mean(0) + bias).argmax() for top in (trial.output, trial.reference))
        yield "top_class", None if found == wanted else f"class {found} is at the top, and not {wanted}"


def cases(context):
    context.ask_for_weights()
    yield from (Block(context, block) for block in BLOCKS)
    yield from (Classified(context, sample, "encoder", ENCODER) for sample in context.samples)
