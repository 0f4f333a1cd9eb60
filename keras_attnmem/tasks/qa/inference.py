"""From a raw story and question to an answer, in TensorFlow ops."""

from typing import NamedTuple

import tensorflow as tf

from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.qa.networks import QANetwork
from keras_attnmem.text import Vocabulary
from keras_attnmem.text.labels import most_probable
from keras_attnmem.text.story_tokens import tokenize_story


class AnswerGraph(NamedTuple):
    """The one path that `predict` and the export share."""

    network: QANetwork
    vocabulary: Vocabulary
    answers: list[str]
    max_sentences: int

    def answer(self, story: tf.Tensor, question: tf.Tensor, explain: bool = False) -> Arrays:
        """The signatures `serving_default` and `explain`."""
        tokens = tokenize_story(story, question, self.max_sentences)
        ids = self.vocabulary(tokens.story), self.vocabulary(tokens.question)
        logits = self.network.model(self.network.inputs(*ids))
        text, confidence = most_probable(logits, self.answers)
        outputs = {"answer": text, "confidence": confidence, "status": tokens.status}
        if explain:
            sentences = tokens.sentences.to_tensor()
            outputs |= {
                "sentences": sentences,
                "story_tokens": tokens.story.to_tensor(),
                "question_tokens": tokens.question.to_tensor(),
                "attention": self.network.attention(*ids)[:, :, : tf.shape(sentences)[1]],
            }
        return outputs


def unpadded(row: Arrays) -> Arrays:
    """One row of a signature's outputs, without its padding."""
    if "sentences" not in row:
        return row
    sentences = list(filter(None, row["sentences"]))
    return row | {
        "sentences": sentences,
        "story_tokens": [list(filter(None, s)) for s in row["story_tokens"][: len(sentences)]],
        "question_tokens": list(filter(None, row["question_tokens"])),
        "attention": row["attention"][:, : len(sentences)].tolist(),
    }
