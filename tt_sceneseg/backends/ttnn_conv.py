"""Runs a `Conv` through `ttnn.conv2d`, and keeps the weights that ttnn has prepared for it."""

from typing import Any

import ttnn

from tt_sceneseg.backends.parameters import Conv
from tt_sceneseg.backends.ttnn_forms import LAYOUTS, compute_config, host_tensor, kept_array, unary_op
from tt_sceneseg.hardware.formats import Tensor


def is_sharded_otherwise(x: Tensor, conv: Conv) -> bool:
    """Say whether the input is sharded in another way than the convolution's tiling asks for."""
    if not conv.tiling or not x.is_sharded():
        return False
    return conv.tiling.by.upper() not in x.memory_config().memory_layout.name


def convolve(device: Any, x: Tensor, conv: Conv, batch: int, hw: tuple[int, int]) -> Tensor:
    """Return the convolution's output as ttnn leaves it."""
    # ttnn prepares the weights for one form of input, so they are kept by that form.
    input_form = (device, batch, hw, str(x.memory_config()), x.dtype, x.layout)
    weight, bias = conv.resident.get(input_form) or _weights_on_host(conv)
    out_channels, channels_per_group, *kernel_size = conv.weight.shape
    height, width = hw
    y, prepared_weights = ttnn.conv2d(
        input_tensor=x,
        weight_tensor=weight,
        bias_tensor=bias,
        device=device,
        in_channels=channels_per_group * conv.groups,
        out_channels=out_channels,
        batch_size=batch,
        input_height=height,
        input_width=width,
        kernel_size=tuple(kernel_size),
        stride=conv.stride,
        padding=conv.padding,
        dilation=(conv.dilation, conv.dilation),
        groups=conv.groups,
        dtype=getattr(ttnn, conv.precision.activations),
        compute_config=compute_config(conv.precision.fidelity, conv.fast),
        return_weights_and_bias=True,
        **_layout_options(conv),
    )
    conv.resident[input_form] = prepared_weights
    return y


def _weights_on_host(conv: Conv) -> tuple[Tensor, Tensor | None]:
    """Return the weight and the bias for a first call, in which ttnn lays them out."""
    precision = conv.precision
    # ttnn puts the outputs along the rows of a tile, so that is the axis along which bfloat8_b's runs will lie.
    outputs_last = conv.weight.transpose(1, 2, 3, 0)
    weight = kept_array(outputs_last, precision.weights, precision.fidelity).transpose(3, 0, 1, 2)
    host_dtype = ttnn.bfloat16 if precision.weights == "bfloat16" else ttnn.float32
    bias = None
    if conv.bias is not None:
        bias = host_tensor(conv.bias.reshape(1, 1, 1, -1), host_dtype, ttnn.ROW_MAJOR_LAYOUT)
    return host_tensor(weight, host_dtype, ttnn.ROW_MAJOR_LAYOUT), bias


def _layout_options(conv: Conv) -> dict[str, Any]:
    """Return the arguments of `ttnn.conv2d` that say how it lies in memory and on the grid."""
    config = ttnn.Conv2dConfig(
        weights_dtype=getattr(ttnn, conv.precision.weights),
        activation=unary_op(conv.activation, conv.fast),
        output_layout=LAYOUTS[conv.output_layout],
        config_tensors_in_dram=True,  # the small L1 region would fill up over a whole network
    )
    tiling = conv.tiling
    if not tiling:
        return {"conv_config": config}

    config.shard_layout = getattr(ttnn.TensorMemoryLayout, f"{tiling.by.upper()}_SHARDED")
    config.act_block_h_override = tiling.block_rows
    config.enable_act_double_buffer = tiling.double_buffered
    config.enable_weights_double_buffer = tiling.double_buffered
    config.deallocate_activation = tiling.frees_input
    config.reallocate_halo_output = False
    if tiling.slices > 1:
        slicing = ttnn.Conv2dSliceConfig(slice_type=ttnn.Conv2dDRAMSliceHeight, num_slices=tiling.slices)
    else:
        slicing = ttnn.Conv2dL1FullSliceConfig
    return {"conv_config": config, "slice_config": slicing}
