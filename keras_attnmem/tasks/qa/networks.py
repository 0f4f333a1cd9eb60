"""The networks that can answer questions, behind one interface."""

from typing import Any, ClassVar

import keras
import tensorflow as tf

from keras_attnmem import models
from keras_attnmem.tasks.qa.settings import Settings

Size = tuple[int, int]
"""The most sentences in a story, and the most words in a sentence or question."""


class QANetwork:
    """A Keras model, and how stories are fed to it.

    Stories are ids `[batch, (sentences), (words)]`, and questions ids `[batch, (words)]`.
    `arguments` are those of the model's builder; they are saved with the task.
    """

    has_fixed_shapes: ClassVar[bool]
    model: keras.Model

    def __init__(self, arguments: dict[str, Any]) -> None:
        raise NotImplementedError

    @staticmethod
    def arguments(settings: Settings, size: Size) -> dict[str, Any]:
        """The builder's arguments for training data of this size, but for the words."""
        raise NotImplementedError

    def inputs(self, story: tf.RaggedTensor, question: tf.RaggedTensor, size: Any = None) -> Any:
        """The model's input, padded to `size` if it needs fixed shapes."""
        raise NotImplementedError

    def attention(self, story: tf.RaggedTensor, question: tf.RaggedTensor) -> tf.Tensor:
        """`[batch, hops, sentences]`; there may be one more sentence, of padding."""
        raise NotImplementedError


class MemoryNetwork(QANetwork):
    """The end-to-end memory network."""

    has_fixed_shapes = True

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._explained = models.memn2n(**arguments, return_attention_scores=True)
        self.model = keras.Model(self._explained.input, self._explained.outputs[0], name="memn2n")

    @staticmethod
    def arguments(settings: Settings, size: Size) -> dict[str, Any]:
        hop = settings.to_recipe(None).hop
        return {
            "num_hops": settings.num_hops or 3,
            "tying": settings.tying or "adjacent",
            "num_times": size[0],
            "num_positions": size[1] + 1,
            "encoding": "centered",
            "noise": 0.1,
            "use_linear_start": True,
            "use_blank_slots": True,
            "use_gate": "gated" in hop,
            "use_order": "ordered" in hop,
            "activation": settings.activation,
        }

    def inputs(self, story: tf.RaggedTensor, question: tf.RaggedTensor, size: Any = None) -> Any:
        if size is None:
            story_shape = tf.maximum(story.bounding_shape(), [0, 1, 1])
            question_shape = tf.maximum(question.bounding_shape(), [0, 1])
        else:
            story_shape, question_shape = [None, *size], [None, size[1]]
        return {
            "story": story.to_tensor(shape=story_shape),
            "question": question.to_tensor(shape=question_shape),
        }

    def attention(self, story: tf.RaggedTensor, question: tf.RaggedTensor) -> tf.Tensor:
        return self._explained(self.inputs(story, question))[1]


class WordByWord(QANetwork):
    """A network that reads one word at a time. Two more ids end a sentence and the question."""

    has_fixed_shapes = False
    builder: ClassVar[Any]

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._end = arguments["vocabulary_size"]
        self.question_end = self._end + 1
        self.model = type(self).builder(**{**arguments, "vocabulary_size": self._end + 2})

    def with_ends(self, story: tf.RaggedTensor, question: tf.RaggedTensor) -> list[tf.RaggedTensor]:
        """Both as they are read, `[batch, (steps)]`."""
        stops = tf.fill([story.values.nrows(), 1], self._end)
        words = story.with_values(tf.concat([story.values, stops], axis=1)).merge_dims(1, 2)
        ends = tf.fill([question.nrows(), 1], self.question_end)
        return [words, tf.concat([question, ends], axis=1)]

    def inputs(self, story: tf.RaggedTensor, question: tf.RaggedTensor, size: Any = None) -> Any:
        return tf.concat(self.with_ends(story, question), axis=1).to_tensor()


class Baseline(WordByWord):
    """The LSTM encoder-decoder, which has no attention."""

    builder = models.story_seq2seq

    @staticmethod
    def arguments(settings: Settings, size: Size) -> dict[str, Any]:
        return {"dropout": 0.2}

    def attention(self, story: tf.RaggedTensor, question: tf.RaggedTensor) -> tf.Tensor:
        return tf.zeros([story.nrows(), 0, story.bounding_shape(1)])


class StoryReader(WordByWord):
    """The DNC."""

    builder = models.story_reader

    @staticmethod
    def arguments(settings: Settings, size: Size) -> dict[str, Any]:
        return {
            "memory_size": min(max((size[0] + 1) * (size[1] + 1), 16), 256),
            "word_size": 16,
            "num_reads": 2,
            "controller": "lstm",
            "controller_units": 64,
            "use_links": False,
            "use_lookup_mask": True,
            "use_deallocation": False,
            "use_link_sharpening": False,
            "use_layer_norm": True,
            "bypass_dropout": 0.2,
            **settings.to_recipe(None).network,
        }

    def attention(self, story: tf.RaggedTensor, question: tf.RaggedTensor) -> tf.Tensor:
        """Each head's last read of a slot, shared among sentences by how much they wrote to it."""
        words = self.inputs(story, question)
        vectors = self.model.get_layer("embedding")(words)
        trace = self.model.get_layer("memory").trace(vectors, mask=words > 0)
        at_end = tf.cast(words == self.question_end, tf.float32)
        reads = tf.einsum("bt,bthn->bhn", at_end, trace["read_weights"])
        writes = trace["write_weights"][:, :, 0]
        shares = tf.math.divide_no_nan(writes, tf.reduce_sum(writes, axis=1, keepdims=True))
        sentence = tf.cumsum(tf.cast(words == self._end, tf.int64), axis=1, exclusive=True)
        sentence = tf.where(sentence < story.row_lengths()[:, None], sentence, -1)
        member = tf.one_hot(sentence, story.bounding_shape(1, out_type=tf.int32))
        return tf.einsum("bhn,btn,bts->bhs", reads, shares, member)


NETWORKS: dict[str, type[QANetwork]] = {
    "memn2n": MemoryNetwork,
    "dnc": StoryReader,
    "seq2seq": Baseline,
}
