"""What the stock TF Serving would reject in a SavedModel."""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from keras_attnmem.data.lines import FilePath
from keras_attnmem.errors import InputError
from keras_attnmem.text.words import tensorflow_text

_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


def check_export(directory: FilePath) -> list[str]:
    """Lists what the stock `tensorflow/serving` image would reject in any SavedModel, each problem
    with its remedy. An empty list means that none was found. Nothing in the model is run.

    Args:
        directory: the folder of `saved_model.pb`, or one of numbered versions, of which the newest
            is checked.
    """
    saved = _read(max(numbered(Path(directory)).items(), default=(0, Path(directory)))[1])
    graphs = [graph for graph in saved.meta_graphs if graph.meta_info_def.tags == ["serve"]]
    if not graphs:
        return ["No graph has just the tag 'serve'. Save the model with that tag."]
    return [*_graph_problems(graphs[0].graph_def), *_signature_problems(graphs[0].signature_def)]


def numbered(directory: Path) -> dict[int, Path]:
    """The versions in `directory`, by their numbers."""
    return {int(path.name): path for path in directory.glob("*") if path.name.isdecimal()}


def _read(version: Path) -> Any:
    file = version / "saved_model.pb"
    try:
        return SavedModel.FromString(file.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Give a SavedModel.") from error
    except DecodeError as error:
        raise InputError(f"{file} is damaged. Export the model again.") from error


def _graph_problems(graph: Any) -> Iterator[str]:
    functions = graph.library.function
    nodes = [*graph.node, *itertools.chain.from_iterable(f.node_def for f in functions)]
    if any(
        "_XlaMustCompile" in x.attr and x.attr["_XlaMustCompile"].b for x in [*functions, *nodes]
    ):
        yield "A function must be compiled by XLA, which is off. Remove its jit_compile=True."
    ops = {node.op for node in nodes} - {function.signature.name for function in functions}
    for op in sorted(ops):
        if op in _PYTHON_OPS:
            yield f"The op {op} calls Python, which the server lacks. Use TensorFlow ops."
        elif op.startswith("Xla"):
            yield f"The op {op} needs XLA, which is off. Export from TensorFlow ops alone."
        elif op.startswith("CudnnRNN"):
            yield f"The op {op} needs cuDNN. Build the recurrent layer with use_cudnn=False."
        elif not hasattr(tf.raw_ops, op) and not _is_text_op(op):
            yield f"The op {op} is of neither TensorFlow nor tensorflow-text. Do without it."


def _is_text_op(op: str) -> bool:
    """tensorflow-text wraps each of its ops in a module whose name starts with `gen_`."""
    prefix = tensorflow_text().__name__
    return any(
        name.startswith("gen_") and hasattr(wrappers, op.replace(">", "_"))
        for path, module in list(sys.modules.items())
        if path.startswith(prefix)
        for name, wrappers in vars(module).items()
    )


def _signature_problems(signatures: Any) -> Iterator[str]:
    names = sorted(name for name in signatures if not name.startswith("__"))
    if not names:
        yield "There is no signature to call. Save the model with one."
    for name in names:
        for kind, tensors in (
            ("input", signatures[name].inputs),
            ("output", signatures[name].outputs),
        ):
            for key in sorted(tensors):
                place, shape = f"The {kind} {key!r} of {name!r}", tensors[key].tensor_shape
                if tensors[key].WhichOneof("encoding") != "name":
                    yield f"{place} is sparse or ragged. Make it a dense tensor."
                elif not shape.unknown_rank and not (shape.dim and shape.dim[0].size < 0):
                    yield (
                        f"{place} has the shape {[axis.size for axis in shape.dim]}. "
                        "Make its first axis the batch, of any size."
                    )
