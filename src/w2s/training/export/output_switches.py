"""Lets a caller skip the parts of an ONNX graph that only an unrequested output needs.

ONNX Runtime runs every node, whichever outputs are asked for: its `only_execute_path_to_fetches`
acts in training builds alone.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from w2s.models.runtime import OUTPUT_SWITCH_PREFIX

# Outputs that share the nodes, and therefore the switch, of another output.
_SHARED_SWITCHES = {"haze_uncertainty": "result_without_haze"}


def add_output_switches(graph: onnx.GraphProto) -> None:
    """Give all outputs but the first a switch: an input, on by default. Off, they are empty."""
    groups: dict[str, list[str]] = {}
    for output in graph.output[1:]:
        groups.setdefault(_SHARED_SWITCHES.get(output.name, output.name), []).append(output.name)
    empty = numpy_helper.from_array(np.zeros((0, 1, 0, 0), np.float32))
    for group_name, names in groups.items():
        nodes = _remove_exclusive_nodes(graph, set(names))
        switch = OUTPUT_SWITCH_PREFIX + group_name
        graph.input.append(helper.make_tensor_value_info(switch, onnx.TensorProto.BOOL, []))
        graph.initializer.append(numpy_helper.from_array(np.array(True), switch))
        constants = [helper.make_node("Constant", [], [name], value=empty) for name in names]
        on, off = _build_branch(nodes, names, "on"), _build_branch(constants, names, "off")
        graph.node.append(helper.make_node("If", [switch], names, then_branch=on, else_branch=off))


def remove_output(graph: onnx.GraphProto, name: str) -> None:
    """Remove an output, if there is one of this name. Its weights stay, for later training."""
    _remove_exclusive_nodes(graph, {name})
    for output in [output for output in graph.output if output.name == name]:
        graph.output.remove(output)


def _remove_exclusive_nodes(graph: onnx.GraphProto, names: set[str]) -> list[onnx.NodeProto]:
    """Remove and return the nodes that only the outputs `names` need."""
    other_names = {output.name for output in graph.output} - names
    exclusive = _find_dependencies(graph, names) - _find_dependencies(graph, other_names)
    nodes = [node for node in graph.node if exclusive.issuperset(node.output)]
    for node in nodes:
        graph.node.remove(node)
    return nodes


def _find_dependencies(graph: onnx.GraphProto, outputs: set[str]) -> set[str]:
    """Return `outputs` and the names of all tensors that they depend on."""
    needed = set(outputs)
    for node in reversed(graph.node):
        if not needed.isdisjoint(node.output):
            subgraph_nodes = [child for attribute in node.attribute for child in attribute.g.node]
            needed.update(
                name for source_node in [node, *subgraph_nodes] for name in source_node.input
            )
    return needed


def _build_branch(nodes: list[onnx.NodeProto], outputs: list[str], state: str) -> onnx.GraphProto:
    """A subgraph of `nodes`. Its outputs get a suffix, as ONNX forbids shadowing a name."""
    for node in nodes:
        if node.output[0] in outputs:
            node.output[0] += f":{state}"
    ports = [
        helper.make_tensor_value_info(f"{name}:{state}", onnx.TensorProto.FLOAT, None)
        for name in outputs
    ]
    return helper.make_graph(nodes, ports[0].name, [], ports)
