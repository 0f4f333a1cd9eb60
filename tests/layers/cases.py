"""One or more ways to use each public layer. The conformance suite runs on all of them.

Run as a script, it saves every case's results on the current back end.
"""

import dataclasses
import sys
from collections.abc import Callable

import keras
import numpy as np

import keras_attnmem as ka
from tests.helpers import arrays, normal, randomize

D = 4
SMALL = {"memory_size": 5, "word_size": 3, "num_reads": 2, "controller_units": 6}
FLAGS = ("use_lookup_mask", "use_deallocation", "use_link_sharpening", "use_layer_norm")
PAPER, ALL_ON = dict.fromkeys(FLAGS, False), dict.fromkeys(FLAGS, True)


@dataclasses.dataclass
class Case:
    layer_class: type
    arguments: dict
    inputs: dict[str, str]
    """Axes by argument: b is the batch, s the padded axis, t another open one, d the width."""
    mask: str
    """The argument that masks s."""
    when_masked: Callable | None = lambda inputs: 0.0
    """The first output, with every slot masked, or None if that is not simple."""
    parts: Callable = dict
    """Makes the arguments that are layers."""
    attends: bool = True
    """Whether it takes `return_attention_scores`, if it has a mask of its own."""

    @property
    def is_cell(self):
        return self.layer_class.__name__.endswith("Cell")

    def layer(self, **rnn):
        return keras.layers.RNN(self.make(), **rnn) if self.is_cell else self.make(**rnn)

    def make(self, **changes):
        return self.layer_class(**{**self.parts(), **self.arguments, **changes})

    def axes(self):
        padded = next(axes for axes in self.inputs.values() if "s" in axes)
        return {**self.inputs, self.mask: padded[: padded.index("s") + 1]}

    def data(self, batch=3, slots=5):
        sizes = {"b": batch, "s": slots, "t": slots - 1, "d": D}
        data = {
            name: normal(*(sizes[axis] for axis in axes), seed=seed)
            for seed, (name, axes) in enumerate(self.axes().items())
        }
        if "source_ids" in data:
            data["source_ids"] = (3 * np.abs(data["source_ids"])).astype("int32") % D
            data["weights"] = np.abs(data["weights"]) / slots
        data[self.mask] = data[self.mask] > -0.8
        data[self.mask][..., 1] = True
        return data

    def model(self, layer=None):
        """A functional model with every size but the width left open."""
        inputs = {
            name: keras.Input(
                [D if axis == "d" else None for axis in axes[1:]],
                dtype={self.mask: "bool", "source_ids": "int32"}.get(name, "float32"),
                name=name,
            )
            for name, axes in self.axes().items()
        }
        attends = self.attends and self.mask != "mask"
        first, *others = inputs
        outputs = (layer or self.layer())(
            inputs[first],
            **{name: inputs[name] for name in others},
            **({"return_attention_scores": True} if attends else {}),
        )
        model = keras.Model(inputs, outputs)
        randomize(model)
        return model


def _memory(layer_class, **arguments):
    return Case(layer_class, {"units": 3, **SMALL, **arguments}, {"sequences": "bsd"}, "mask")


def _delta(layer_class, **arguments):
    sizes = {"units": 3, "num_heads": 2, "key_size": 4, "value_size": 5}
    return Case(layer_class, {**sizes, **arguments}, {"sequences": "bsd"}, "mask")


_STEPS = {"query": "btd", "value": "bsd"}
_HOP = {"query": "bd", "input_memory": "bsd", "output_memory": "bsd"}
CASES = {
    "bahdanau": Case(
        ka.BahdanauAttention, {"units": 6}, {"query": "bd", "value": "bsd"}, "value_mask"
    ),
    "bahdanau-steps": Case(
        ka.BahdanauAttention,
        {"units": 6},
        {"query": "btd", "value": "bsd", "key": "bsd"},
        "value_mask",
    ),
    "luong": Case(ka.LuongAttention, {}, {"query": "btd", "value": "bsd"}, "value_mask"),
    "local-m": Case(
        ka.LocalAttention, {"alignment": "monotonic", "window": 1}, _STEPS, "value_mask"
    ),
    "local-p": Case(ka.LocalAttention, {"window": 2, "score": "concat"}, _STEPS, "value_mask"),
    "location": Case(
        ka.LocationSensitiveAttention, {"units": 6, "kernel_size": 3}, _STEPS, "value_mask"
    ),
    "coverage": Case(ka.CoverageAttention, {"units": 6}, _STEPS, "value_mask"),
    "multi-head": Case(
        ka.MultiHeadAttention, {"num_heads": 2, "head_size": 3}, _STEPS, "value_mask"
    ),
    "decoder": Case(
        ka.AttentionDecoder,
        {"order": "luong"},
        {"sequences": "btd", "memory": "bsd"},
        "memory_mask",
        None,
        lambda: {"cell": keras.layers.LSTMCell(3), "attention": ka.BahdanauAttention(5)},
    ),
    "pointer": Case(
        ka.PointerGenerator,
        {"num_extra_ids": 2},
        {"logits": "btd", "features": "btd", "source_ids": "bs", "weights": "bts"},
        "source_ids_mask",
        None,
        attends=False,
    ),
    "pooling": Case(ka.AttentionPooling, {"units": 6}, {"value": "bsd"}, "value_mask"),
    "sentence": Case(ka.SentenceEncoder, {}, {"word_vectors": "bsd"}, "mask"),
    "story": Case(
        ka.SentenceEncoder,
        {"encoding": "centered", "num_positions": 3},
        {"word_vectors": "btsd"},
        "mask",
    ),
    "hop": Case(ka.MemN2NHop, {}, _HOP, "input_memory_mask", lambda inputs: inputs["query"]),
    "hop-options": Case(
        ka.MemN2NHop,
        {"use_query_kernel": True, "use_linear_start": True, "min_slots": 7},
        _HOP,
        "input_memory_mask",
        lambda inputs: inputs["query"] @ (0.5 * normal(D, D)),
    ),
    "hop-ordered": Case(
        ka.MemN2NHop,
        {"use_gate": True, "use_order": True, "activation": "tanh"},
        {**_HOP, "previous_weights": "bs"},
        "input_memory_mask",
        None,
    ),
    "key-value": Case(
        ka.KeyValueMemory,
        {"num_hops": 2},
        {"query": "bd", "key": "bsd", "value": "bsd"},
        "key_mask",
    ),
    "window": Case(
        ka.WindowAttention,
        {"window": 3, "mode": "key-value"},
        {"sequences": "bsd"},
        "sequences_mask",
    ),
    "sliding-window": Case(
        ka.SlidingWindowAttention,
        {"window": 3, "num_heads": 2, "head_size": 3},
        {"sequences": "bsd"},
        "sequences_mask",
    ),
    "delta-cell": _delta(ka.DeltaNetCell, rule="delta", use_negative_eigenvalues=True),
    "delta": _delta(ka.DeltaNet, kernel_size=3),
    "dnc-cell": _memory(ka.DNCCell, **PAPER, controller="gru"),
    "dnc": _memory(ka.DNC, **ALL_ON),
    "ntm-cell": _memory(ka.NTMCell, controller="feedforward"),
    "ntm": _memory(ka.NTM, num_writes=2),
}
RECURRENT = {
    name: case
    for name, case in CASES.items()
    if case.inputs == {"sequences": "bsd"} and case.mask == "mask"
}


def results(case):
    """A case's outputs, and the change in its weights after one step of `fit`'s."""
    model, data = case.model(), case.data()
    found = arrays(model(data))
    if model.trainable_weights:
        first = keras.Model(model.input, model.outputs[0])
        first.compile(keras.optimizers.SGD(0.1), "mse")
        first.train_on_batch(data, np.ones_like(found[0]))
        found += first.get_weights()
    return found


if __name__ == "__main__":
    names = sys.argv[2:]
    saved = {f"{name}/{i}": x for name in names for i, x in enumerate(results(CASES[name]))}
    np.savez(sys.argv[1], backend=keras.backend.backend(), **saved)
