"""A probe of the encoder's kernels on shapes that neither fill tiles nor divide among 110 or 130 cores."""

from fast_kernels import DepthwiseAlone, ProjectionAlone

from tt_sceneseg.reference.config import ENCODER, LAYERS


def cases(context):
    for case in [
        DepthwiseAlone(context, LAYERS["mbconv01.depthwise"], (47, 13)),  # 24 rows in 18 or 21 bands
        DepthwiseAlone(context, LAYERS["mbconv12.depthwise"], (1, 3)),  # 72 planes, and a map smaller than the window
        ProjectionAlone(context, ENCODER[3], (61, 73)),  # 140 rows of tiles, and a residual
        ProjectionAlone(context, ENCODER[16], (19, 19)),  # 10 columns of tiles, in 12 rows
    ]:
        case.expensive = True
        yield case
