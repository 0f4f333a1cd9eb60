"""Makes a SavedModel small enough to keep in the repository. It computes the same."""

from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

PURE_OPS = {"Const", "Shape", "StridedSlice", "Cast", "Pack", "Sub", "Range"}
"""Two of these with the same inputs and attributes are made one."""


def shrink(version):
    """Most of a graph's bytes are repeated nodes, long names, and inferred shapes."""
    file = version / "saved_model.pb"
    saved = SavedModel.FromString(file.read_bytes())
    (graph,) = saved.meta_graphs
    # Python's loader finds the tensors that a hand-written gradient uses by their names.
    kept = {node.captured_tensor.name.split(":")[0] for node in graph.object_graph_def.nodes}
    for function in graph.graph_def.library.function:
        _shorten(function, kept)
    file.write_bytes(saved.SerializeToString())
    (version / "fingerprint.pb").unlink(missing_ok=True)


def _shorten(function, kept):
    names = {node.name: f"n{number:x}" for number, node in enumerate(function.node_def)}
    names |= {name: name for name in kept}

    def renamed(reference):
        """A reference is an argument's name, `node:output:0`, or `^node`."""
        name, colon, output = reference.partition(":")
        if name.startswith("^"):
            return "^" + names.get(name[1:], name[1:])
        return names[name] + colon + output if colon else name

    first, nodes = {}, []
    for node in function.node_def:
        node.ClearField("experimental_debug_info")
        for hint in ("_output_shapes", "_class"):
            if hint in node.attr:
                del node.attr[hint]
        if node.op in PURE_OPS and node.name not in kept:
            plain = NodeDef(op=node.op, input=map(renamed, node.input), attr=node.attr)
            key = plain.SerializeToString(deterministic=True)
            names[node.name] = first.setdefault(key, own := names[node.name])
            if names[node.name] != own:
                continue
        nodes.append(node)
    for node in nodes:
        node.name, node.input[:] = names[node.name], list(map(renamed, node.input))
    del function.node_def[:]
    function.node_def.extend(nodes)
    for key in list(function.ret):
        function.ret[key] = renamed(function.ret[key])
    for key in list(function.control_ret):
        function.control_ret[key] = names[function.control_ret[key]]
