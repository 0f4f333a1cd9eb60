"""Finding the answers of examples in their stories, for the mention reader to train on."""

import itertools
import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_attnmem.data.pipelines import in_batches
from keras_attnmem.data.stories import Example
from keras_attnmem.errors import InputError
from keras_attnmem.tasks.qa.inference import answer_keys
from keras_attnmem.tasks.qa.reader_training import Labelled
from keras_attnmem.tasks.qa.spans import Labels, Passages, as_passages
from keras_attnmem.text.story_tokens import MAX_CHARACTERS, cut_note
from keras_attnmem.text.story_words import bare, key_of, split_story, typed_words
from keras_attnmem.text.vocabulary import by_frequency

MAX_SPAN_WORDS = 30
_BATCH_SIZE = 2048


class Located(NamedTuple):
    """Examples, with the places where their stories have the words of their answers."""

    examples: Sequence[Example]
    passages: Passages
    is_start: tf.RaggedTensor
    lengths: np.ndarray
    is_cut: np.ndarray
    """Whether a story has more sentences than are read."""

    def is_quoted(self, max_span: int = MAX_SPAN_WORDS) -> np.ndarray:
        """Whether each answer is a span of its story."""
        return tf.reduce_any(self.is_start, axis=1).numpy() & (self.lengths <= max_span)

    def labelled(self, answers: list[str], max_span: int) -> Labelled:
        """With these listed `answers`."""
        keys = answer_keys([example.answer for example in self.examples])
        places = {key: place for place, key in enumerate(answer_keys(answers))}
        labels = Labels(
            self.is_start & (self.lengths <= max_span)[:, None],
            tf.constant(np.clip(self.lengths, 1, max_span), tf.int32),
            tf.constant([places.get(key, -1) for key in keys]),
        )
        return Labelled(self.passages, labels, tf.constant(keys))


def split_examples(
    examples: Sequence[Example], split: Callable[..., Any], max_sentences: int
) -> tuple[Any, np.ndarray]:
    """The named tuple that `split` makes of the stories and questions, and which were cut."""
    parts, is_cut = [], []
    for batch in in_batches(examples, _BATCH_SIZE):
        stories, questions, *_ = zip(*batch, strict=True)
        words, notes = split(tf.constant(stories), tf.constant(questions), max_sentences)
        parts.append(words)
        is_cut.append(notes[cut_note(max_sentences)])
    columns = (tf.concat(column, axis=0) for column in zip(*parts, strict=True))
    return type(parts[0])(*columns), np.concatenate(is_cut)


def _split_passages(*arguments: Any) -> tuple[Passages, dict[str, tf.Tensor]]:
    words, notes = split_story(*arguments)
    return as_passages(words), notes


def locate(examples: Sequence[Example], max_sentences: int) -> Located:
    """Splits `examples` into words, and looks for each answer."""
    passages, is_cut = split_examples(examples, _split_passages, max_sentences)
    answers = typed_words(tf.constant([example.answer for example in examples]))
    answers = answers.with_values(key_of(bare(answers.values))).to_list()
    story_words = np.where(passages.sentences.values >= 0, passages.keys.values.numpy(), b"")
    rows, is_start = np.split(story_words, passages.keys.row_limits()[:-1]), []
    for row, answer in zip(rows, answers, strict=True):
        story = row.tolist()
        is_start += [
            [word] == answer[:1] and story[i : i + len(answer)] == answer
            for i, word in enumerate(story)
        ]
    lengths = np.array(list(map(len, answers)))
    return Located(examples, passages, passages.keys.with_values(is_start), lengths, is_cut)


def without_lost_answers(found: Located, max_sentences: int) -> Located:
    """Skips the examples whose answer is a span of the part of their story that is not read. They
    would teach the network to give that text from memory."""
    is_unquoted = ~found.is_quoted()
    is_lost = found.is_cut & is_unquoted
    if is_lost.any():
        whole = locate(list(itertools.compress(found.examples, is_lost)), MAX_CHARACTERS)
        is_lost[is_lost] = whole.is_quoted()
        keys = np.array(answer_keys([example.answer for example in found.examples]), object)
        listed = set(keys[is_unquoted & ~is_lost])
        is_lost &= np.array([key not in listed for key in keys])
    if is_lost.all():
        raise InputError(
            f"Every answer is before its story's last {max_sentences} sentences, which are all "
            "that is read. Raise `max_sentences`."
        )
    warn_of_cut(found.is_cut, max_sentences, int(is_lost.sum()))
    if not is_lost.any():
        return found
    return locate(list(itertools.compress(found.examples, ~is_lost)), max_sentences)


def warn_of_cut(is_cut: np.ndarray, max_sentences: int, num_skipped: int = 0) -> None:
    """Says so if training reads only the end of some stories."""
    if is_cut.any():
        skipped = f", and {num_skipped:,} are skipped, whose answers are before that"
        logging.getLogger(__name__).warning(
            f"The stories of {is_cut.sum():,} of the {len(is_cut):,} questions are cut to their "
            f"last {max_sentences} sentences{skipped if num_skipped else ''}. To read more, raise "
            "`max_sentences`."
        )


def new_metadata(train: Located, network: dict[str, Any]) -> dict[str, Any]:
    """The listed answers are the empty one, and those that some story does not hold. A span may be
    twice as long as any in training."""
    is_quoted = train.is_quoted()
    unquoted = [e.answer for e, quoted in zip(train.examples, is_quoted, strict=True) if not quoted]
    spellings = {"": ""}
    for key, answer in zip(answer_keys(unquoted), unquoted, strict=True):
        spellings.setdefault(key, answer)
    words = ["", *by_frequency([train.passages.keys])]
    return {
        "words": words,
        "answers": list(spellings.values()),
        "max_span": int(min(2 * train.lengths[is_quoted].max(initial=2), MAX_SPAN_WORDS)),
        "network": network | {"vocabulary_size": len(words) + 1, "num_answers": len(spellings)},
    }


def warn_of_impossible(held_out: Labelled) -> None:
    """Says so if many answers are neither a span nor listed, as where they are parts of words."""
    is_possible = tf.reduce_any(held_out.labels.is_start, axis=1) | (held_out.labels.listed >= 0)
    impossible = held_out.answers[~is_possible].numpy()
    if len(impossible) > len(held_out.answers) / 20:
        logging.getLogger(__name__).warning(
            f"{len(impossible):,} of the {len(held_out.answers):,} validation answers, such as "
            f"{impossible[0].decode()!r:.60}, cannot be given: they are neither whole words of "
            "their story nor answers of training. Quote the story's words, as they stand there."
        )


def with_known_answers(
    examples: Sequence[Example], answers: list[str], is_quoted: Any = False
) -> list[Example]:
    """Those whose answer a trained network can give: one of its `answers`, or a span."""
    keys = answer_keys([example.answer for example in examples])
    known = set(answer_keys(answers))
    is_known = np.array([key in known for key in keys]) | is_quoted
    if not is_known.all():
        new = keys[is_known.argmin()]
        problem = f"an answer that the trained task cannot give, such as {new!r:.60}"
        if not is_known.any():
            raise InputError(f"Every question has {problem}. Train from scratch.")
        logging.getLogger(__name__).warning(
            f"Skipped {np.sum(~is_known):,} of the {len(examples):,} questions, for "
            f"having {problem}. To learn those too, train from scratch."
        )
    return list(itertools.compress(examples, is_known))
