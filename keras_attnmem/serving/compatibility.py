"""What the stock TF Serving would reject in a SavedModel."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from keras_attnmem import checks
from keras_attnmem.data.lines import FilePath
from keras_attnmem.errors import InputError
from keras_attnmem.serving.releases import NEWEST, SERVER_VERSIONS, WITH_ICU_DATA, linked_ops

_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}
_NORMALIZING_OPS = {"NormalizeUTF8", "NormalizeUTF8WithOffsetsMap"}
_REST_TYPES = "float32 float64 int8 int16 int32 int64 uint8 uint32 uint64 bool string".split()


class Problem(NamedTuple):
    """A fault and its remedy."""

    message: str
    is_fatal: bool = True
    """False if gRPC, or another release of the server, can serve the model in spite of it."""


def check_export(directory: FilePath, server_version: str | None = None) -> list[str]:
    """Lists what the stock `tensorflow/serving` image would reject in any SavedModel, each problem
    with its remedy. An empty list means that none was found. Nothing in the model is run.

    Args:
        directory: the folder of `saved_model.pb`, or one of numbered versions, of which the newest
            is checked.
        server_version: the release of TF Serving, `"2.19"` or `"2.20"`. By default, the newest.
    """
    return [problem.message for problem in find_problems(Path(directory), server_version)]


def find_problems(directory: Path, server_version: str | None = None) -> list[Problem]:
    """As `check_export`, with how grave each problem is."""
    release = NEWEST if server_version is None else server_version
    checks.choice("server_version", release, SERVER_VERSIONS)
    saved = _read(max(numbered(directory).items(), default=(0, directory))[1])
    graphs = [graph for graph in saved.meta_graphs if graph.meta_info_def.tags == ["serve"]]
    if not graphs:
        return [Problem("No graph has just the tag 'serve'. Save the model with that tag.")]
    in_graph = _graph_problems(graphs[0].graph_def, release)
    return [*in_graph, *_signature_problems(graphs[0].signature_def)]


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


def _graph_problems(graph: Any, release: str) -> Iterator[Problem]:
    functions = graph.library.function
    nodes = [*graph.node, *itertools.chain.from_iterable(f.node_def for f in functions)]
    if any(
        "_XlaMustCompile" in x.attr and x.attr["_XlaMustCompile"].b for x in [*functions, *nodes]
    ):
        yield Problem(
            "A function must be compiled by XLA, which is off. Remove its jit_compile=True."
        )
    ops = {node.op for node in nodes} - {function.signature.name for function in functions}
    for op in sorted(ops):
        if op in _PYTHON_OPS:
            yield Problem(f"The op {op} calls Python, which the server lacks. Use TensorFlow ops.")
        elif op.startswith("Xla"):
            yield Problem(f"The op {op} needs XLA, which is off. Export from TensorFlow ops alone.")
        elif op.startswith("CudnnRNN"):
            yield Problem(
                f"The op {op} needs cuDNN. Build the recurrent layer with use_cudnn=False."
            )
        elif op not in linked_ops(release):
            yield _missing_op(op, release)
    if release not in WITH_ICU_DATA:
        for use in sorted(set(_uses_of_icu_data(nodes))):
            yield Problem(
                f"The op {use} needs ICU's data, which TF Serving {release} is built without. "
                f"Use keras_attnmem.text.normalize, or TF Serving {WITH_ICU_DATA[-1]}.",
                is_fatal=False,
            )


def _missing_op(op: str, release: str) -> Problem:
    if others := [other for other in SERVER_VERSIONS if op in linked_ops(other)]:
        server = f"TF Serving {others[-1]}"
    elif hasattr(tf.raw_ops, op):  # It is newer than every release that we know.
        server = f"a server built on TensorFlow {tf.__version__}"
    else:
        return Problem(
            f"The op {op} is not in TF Serving {release}, being of neither its TensorFlow, "
            "tensorflow-text nor TF Decision Forests. Do without it."
        )
    message = f"The op {op} is not in TF Serving {release}. Do without it, or use {server}."
    return Problem(message, is_fatal=False)


def _uses_of_icu_data(nodes: list[Any]) -> Iterator[str]:
    for node in nodes:
        if node.op == "CaseFoldUTF8":
            yield node.op
        elif node.op in _NORMALIZING_OPS:
            # NFKC is the default, and a SavedModel leaves defaults out.
            form = node.attr["normalization_form"].s.decode(errors="replace").upper() or "NFKC"
            if form.startswith("NFK"):
                yield f"{node.op} with the form {form}"


def _signature_problems(signatures: Any) -> Iterator[Problem]:
    names = sorted(name for name in signatures if not name.startswith("__"))
    if not names:
        yield Problem("There is no signature to call. Save the model with one.")
    for name in names:
        sides = {"input": signatures[name].inputs, "output": signatures[name].outputs}
        for kind, tensors in sides.items():
            for key in sorted(tensors):
                yield from _tensor_problems(tensors[key], f"The {kind} {key!r} of {name!r}")


def _tensor_problems(tensor: Any, place: str) -> Iterator[Problem]:
    if tensor.WhichOneof("encoding") != "name":
        yield Problem(f"{place} is sparse or ragged. Make it a dense tensor.")
        return
    shape = tensor.tensor_shape
    if not shape.unknown_rank and not (shape.dim and shape.dim[0].size < 0):
        yield Problem(
            f"{place} has the shape {[axis.size for axis in shape.dim]}. "
            "Make its first axis the batch, of any size."
        )
    if tensor.dtype and (dtype := tf.as_dtype(tensor.dtype).base_dtype.name) not in _REST_TYPES:
        yield Problem(
            f"{place} is {dtype}, which REST cannot carry. Make it float32, or use gRPC.",
            is_fatal=False,
        )
