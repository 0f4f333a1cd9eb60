"""What the tasks that answer questions share."""

from collections.abc import Sequence

import tensorflow as tf

from keras_attnmem.data.answers import squad_scores
from keras_attnmem.serving.signature import Arrays
from keras_attnmem.tasks.declining import Outcomes
from keras_attnmem.text.ngram_features import MAX_CHARACTERS
from keras_attnmem.text.words import within_limit


def checked_question(question: tf.Tensor) -> tuple[tf.Tensor, Arrays, Arrays]:
    """Questions as a pretrained reader gets them, the reasons to decline, and the notes."""
    question, is_broken, is_long = within_limit(question, MAX_CHARACTERS, keep_end=False)
    reasons = {
        "the question has no word": ~tf.strings.regex_full_match(question, r"(?s).*[\pL\pN].*")
    }
    notes = {"invalid UTF-8 replaced": is_broken}
    notes[f"question cut to {MAX_CHARACTERS} characters"] = is_long
    return tf.strings.strip(question), reasons, notes


def answer_metrics(
    outcomes: Outcomes, rows: Sequence[Arrays], answers: Sequence[str], threshold: float
) -> Arrays:
    """`rows` are the replies at a threshold of 0, and `answers` the right ones."""
    right, has_answer = outcomes.right(threshold), outcomes.has_answer
    is_answered, replies = outcomes.answered(threshold), [row["answer"] for row in rows]
    given = [
        reply if answered else "" for reply, answered in zip(replies, is_answered, strict=True)
    ]
    metrics = {
        "accuracy": float(right.mean()),
        "accuracy_without_threshold": float(outcomes.is_right.mean()),
        **squad_scores(given, answers),
        **{f"{k}_without_threshold": v for k, v in squad_scores(replies, answers).items()},
        "num_examples": len(right),
        "num_cut": int(outcomes.is_cut.sum()),
        "num_declined": int((~is_answered).sum()),
        "mean_confidence": float(outcomes.confidence.mean()),
    }
    if has_answer.any() and not has_answer.all():
        metrics["answerable_accuracy"] = float(right[has_answer].mean())
        metrics["unanswerable_declined"] = float((~is_answered)[~has_answer].mean())
    return metrics
