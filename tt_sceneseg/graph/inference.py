"""Works out the layout and the shape of a node's tensor from the graph, without running it."""

from typing import Any

from tt_sceneseg.hardware.formats import Layout

ELEMENTWISE = ("add", "subtract", "multiply", "activate")
KEEPING_THE_SHAPE = (*ELEMENTWISE, "cast", "move", "relayout")


def layout_of(node: Any) -> Layout:
    """Returns the layout of the node's tensor. An op that sets none keeps that of its first input."""
    while node.op != "placeholder":
        if node.target in ("linear", "fused"):
            return "tile"
        if node.target == "relayout":
            layout = node.args[1]
            return layout
        if node.target == "constant":
            (constant,) = node.args
            return constant.layout
        if node.target == "conv2d":
            conv = node.args[1]
            return conv.output_layout
        node = node.all_input_nodes[0]
    return node.meta["layout"]


def shape_of(node: Any) -> tuple[int, ...] | None:
    """Returns the shape of the node's tensor, or None where it cannot be told from the graph.

    A rewrite that needs a shape and gets None leaves the graph alone.
    """
    if node.op == "placeholder":
        return node.meta["shape"]
    if node.target == "constant":
        (constant,) = node.args
        return constant.array.shape
    if node.target == "reshape":
        shape = node.args[1]
        return None if -1 in shape else tuple(shape)

    input_shapes = [shape_of(source) for source in node.all_input_nodes]
    if node.target == "linear":
        x_shape = input_shapes[0]
        weight_shape = input_shapes[1]
        if x_shape and weight_shape:
            return (*x_shape[:-1], weight_shape[-1])
    if node.target in KEEPING_THE_SHAPE and len(set(input_shapes)) == 1:
        return input_shapes[0]
    return None
