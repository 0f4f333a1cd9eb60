"""Rewrites an export for small tensors, such as those of a memory's step or of one request.

On recent processors TensorFlow hands products, transposes and softmax to oneDNN, which takes about
0.1 ms to start each: longer than a small one needs. They become stock ops that it leaves alone.

A loader would also turn each loop into `Switch` and `Merge` ops, with which every op of the graph
costs more to schedule. Loops stay functions instead.
"""

from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

MAX_SIZE = 128
"""Past this on any axis, oneDNN is worth its start."""


def replace_small_ops(folder: Path) -> None:
    """Changes the graph of the SavedModel in `folder`."""
    file = folder / "saved_model.pb"
    saved = SavedModel.FromString(file.read_bytes())
    for function in saved.meta_graphs[0].graph_def.library.function:
        nodes = {node.name: node for node in function.node_def}
        for node in filter(_is_small, nodes.values()):
            if node.op == "BatchMatMulV2":
                node.op = "BatchMatMulV3"
                for name in ("Ta", "Tb", "Tout"):
                    node.attr[name].CopyFrom(node.attr["T"])
                del node.attr["T"]
            elif node.op == "Softmax":
                _as_exp_of_log_softmax(node, function)
        for node in nodes.values():
            _fold_transposes(node, nodes, function)
            if "_lower_using_switch_merge" in node.attr:
                node.attr["_lower_using_switch_merge"].b = False
    file.write_bytes(saved.SerializeToString())
    (folder / "fingerprint.pb").unlink(missing_ok=True)  # It is optional, and no longer true.


def _is_small(node: Any) -> bool:
    """Whether it gives a small `[batch, heads, n]` of float32."""
    if node.op not in ("BatchMatMulV2", "Softmax") or "_output_shapes" not in node.attr:
        return False
    sizes = [axis.size for axis in node.attr["_output_shapes"].list.shape[0].dim]
    is_float = node.attr["T"].type == tf.float32.as_datatype_enum
    return is_float and len(sizes) == 3 and all(0 < size <= MAX_SIZE for size in sizes[1:])


def _as_exp_of_log_softmax(node: Any, function: Any) -> None:
    log = function.node_def.add()
    log.CopyFrom(node)
    log.op, log.name = "LogSoftmax", f"{node.name}/log"
    node.op, node.input[:] = "Exp", [f"{log.name}:logsoftmax:0"]
    _redirect(function, f"{node.name}:softmax:0", f"{node.name}:y:0")


def _redirect(function: Any, old: str, new: str) -> None:
    for reader in function.node_def:
        reader.input[:] = [new if name == old else name for name in reader.input]
    function.ret.update({key: new for key, name in function.ret.items() if name == old})


def _fold_transposes(node: Any, nodes: dict[str, Any], function: Any) -> None:
    """If `node` is (y xᵀ)ᵀ of small matrices, makes that one op for x yᵀ."""

    def source(node: Any, index: int) -> Any:
        return nodes.get(node.input[index].split(":")[0], NodeDef())

    def is_transpose(node: Any) -> bool:
        if node.op != "Transpose" or source(node, 1).op != "Const":
            return False
        return tf.make_ndarray(source(node, 1).attr["value"].tensor).tolist() == [0, 2, 1]

    product = source(node, 0) if is_transpose(node) else NodeDef()
    is_plain = product.op == "BatchMatMulV3" and not {"adj_x", "adj_y"} & set(product.attr)
    if is_plain and is_transpose(source(product, 1)):
        folded = function.node_def.add()
        folded.CopyFrom(product)
        folded.name = f"{node.name}/product"
        folded.input[:2] = source(product, 1).input[0], product.input[0]
        folded.attr["adj_y"].b = True
        folded.attr["_output_shapes"].CopyFrom(node.attr["_output_shapes"])
        _redirect(function, f"{node.name}:y:0", f"{folded.name}:output:0")
