"""Tasks that decline to answer when they are unsure."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from keras_attnmem.data.given import as_columns
from keras_attnmem.serving.signature import Arrays, Signature
from keras_attnmem.tasks import verdicts
from keras_attnmem.tasks.base import Metadata, Task
from keras_attnmem.tasks.signatures import text_signature
from keras_attnmem.text.status import status_of
from keras_attnmem.training.calibration import platt_scaling

MIN_HELD_OUT, MAX_HELD_OUT = 30, 2000
"""The fewest examples that choose a threshold, and the most that are asked."""
MIN_UNANSWERABLE = 5
"""With fewer among them, they cannot show that a threshold under the default is safe."""
UNCALIBRATED = (0.0, 1.0)


def zero_where_declined(confidence: tf.Tensor, reasons: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """For `reasons` that leave nothing to be confident of, such as an empty question."""
    return tf.where(tf.reduce_any(list(reasons.values()), axis=0), 0.0, confidence)


def reply(
    name: str,
    answer: tf.Tensor,
    confidence: tf.Tensor,
    threshold: float,
    reasons: Mapping[str, tf.Tensor],
    notes: Mapping[str, tf.Tensor],
) -> Arrays:
    """The outputs of a signature, with `answer` as `name`. A row is declined for any of `reasons`,
    or else for a confidence under `threshold`."""
    has_reason = tf.reduce_any([tf.zeros(tf.shape(answer), tf.bool), *reasons.values()], axis=0)
    is_unsure = ~has_reason & (confidence < threshold)
    declined = {f"declined: {reason}": rows for reason, rows in reasons.items()}
    declined[f"declined: confidence under {threshold}"] = is_unsure
    return {
        name: tf.where(has_reason | is_unsure, "", answer),
        "confidence": confidence,
        "status": status_of({**declined, **notes}),
    }


def calibrated(chance: tf.Tensor, calibration: Sequence[float]) -> tf.Tensor:
    """σ(a + b × the log-odds of `chance`), for the `calibration` a and b."""
    chance = tf.clip_by_value(chance, 1e-4, 1 - 1e-4)
    return tf.sigmoid(calibration[0] + calibration[1] * tf.math.log(chance / (1 - chance)))


def without_calibration(metadata: Metadata) -> Metadata:
    """That of a task whose weights are about to change."""
    return {key: x for key, x in metadata.items() if key not in ("calibration", "threshold")}


class Outcomes(NamedTuple):
    """How each example fares at a threshold of 0."""

    confidence: np.ndarray
    is_answered: np.ndarray
    is_right: np.ndarray
    """To give no answer is right where there is none."""
    has_answer: np.ndarray
    is_cut: np.ndarray

    def answered(self, threshold: float) -> np.ndarray:
        """Which get an answer at `threshold`."""
        return self.is_answered & (self.confidence >= np.float32(threshold))

    def right(self, threshold: float) -> np.ndarray:
        """Which get the right answer, or rightly none."""
        return np.where(self.answered(threshold), self.is_right, ~self.has_answer)

    def shares(self, threshold: float) -> dict[str, float]:
        """Of all the examples."""
        answered = self.answered(threshold)
        return {
            "answered": float(answered.mean()),
            "wrong": float(np.mean(answered & ~self.is_right)),
            "overall_accuracy": float(self.right(threshold).mean()),
        }

    def gain(self, threshold: float) -> int:
        """Each right answer gains 1, and each wrong one loses 1."""
        return int(np.where(self.is_right, 1, -1)[self.answered(threshold)].sum())

    def best_threshold(self, default: float) -> float:
        """That with the most gain, less twice what chance would give it over `default`."""
        lowest = 0.1 if np.sum(~self.has_answer) >= MIN_UNANSWERABLE else default
        choices = [default, *(t / 20 for t in range(1, 20) if t / 20 >= lowest)]
        changed = {t: np.sum(self.answered(t) != self.answered(default)) for t in choices}
        return max(choices, key=lambda t: self.gain(t) - 2 * math.sqrt(changed[t]))


class DecliningTask(Task):
    """Base class of the tasks that have a `threshold`. A subclass writes `_answerer`."""

    output_name: ClassVar[str]
    settings: Any
    _sample: ClassVar[Arrays]
    """The inputs on which an export is checked."""
    _advice = verdicts.ADVICE

    @property
    def threshold(self) -> float:
        """The confidence below which it declines: the one given, or else the one chosen on
        validation, or else the default. `save` and `export` keep it."""
        if self.settings.threshold is not None:
            return self.settings.threshold
        return self._metadata.get("threshold", self._default_threshold())

    @threshold.setter
    def threshold(self, value: float | None) -> None:
        self._change_setting("threshold", value)

    @property
    def _calibration(self) -> Sequence[float]:
        return self._metadata.get("calibration", UNCALIBRATED)

    def _default_threshold(self) -> float:
        """From here on, a calibrated answer is more likely right than wrong."""
        return 0.5

    def _answerer(self, threshold: float) -> Callable[..., Arrays]:
        """The function of `serving_default` at this threshold. It takes the inputs by name."""
        raise NotImplementedError

    def _signatures(self) -> dict[str, Signature]:
        answer = self._answerer(self.threshold)
        return {
            "serving_default": text_signature(answer, self._sample),
            "explain": text_signature(answer, self._sample, explain=True),
        }

    def _without_threshold(self, examples: Sequence[Any]) -> list[Arrays]:
        columns = dict(zip(self.input_names, zip(*examples, strict=True), strict=False))
        signature = text_signature(self._answerer(0.0), self._sample)
        return self._call("without threshold", as_columns(**columns), signature)

    def _outcomes(self, examples: Sequence[Any], rows: list[Arrays] | None = None) -> Outcomes:
        rows = rows or self._without_threshold(examples)
        given = [row[self.output_name] for row in rows]
        expected = [example[len(self.input_names)] for example in examples]
        return Outcomes(
            np.array([row["confidence"] for row in rows], "float32"),
            np.array([not row["status"].startswith("declined") for row in rows]),
            self._are_same(given, expected),
            np.array(list(map(bool, expected))),
            np.array([" cut " in row["status"] or "UTF-8" in row["status"] for row in rows]),
        )

    def _threshold_metrics(self, outcomes: Outcomes) -> Arrays:
        """What `evaluate` says of declining, for any task."""
        shares = outcomes.shares(self.threshold)
        return {
            "threshold": self.threshold,
            "answered": shares["answered"],
            "wrong": shares["wrong"],
            "thresholds": {f"{t / 10:.1f}": outcomes.shares(t / 10) for t in range(10)},
        }

    def _calibrate(self, held_out: Sequence[Any]) -> None:
        if not held_out:
            return
        held_out = held_out[:: math.ceil(len(held_out) / MAX_HELD_OUT)]
        self._metadata["calibration"], self._functions = list(UNCALIBRATED), {}
        outcomes = self._outcomes(held_out)
        chance = np.clip(outcomes.confidence.astype("float64"), 1e-4, 1 - 1e-4)
        is_fitted = outcomes.confidence > 0
        log_odds = np.log(chance / (1 - chance))
        fitted = platt_scaling(log_odds[is_fitted], outcomes.is_right[is_fitted])
        self._metadata["calibration"] = fitted
        confidence = np.where(is_fitted, calibrated(outcomes.confidence, fitted), 0)
        self._choose_threshold(outcomes._replace(confidence=confidence))

    def _choose_threshold(self, outcomes: Outcomes) -> None:
        """Keeps the best for these held-out `outcomes`, and how they fare with it."""
        self._metadata.pop("threshold", None)
        if len(outcomes.confidence) >= MIN_HELD_OUT:
            self._metadata["threshold"] = outcomes.best_threshold(self._default_threshold())
        self._functions = {}
        self._training["validation"] = {
            "num_examples": len(outcomes.confidence),
            "answerable": float(outcomes.has_answer.mean()),
            **outcomes.shares(self.threshold),
        }

    def _summary(self) -> dict[str, Any]:
        return super()._summary() | {"threshold": self.threshold}

    def _verdict(self, best: dict[str, float]) -> str:
        if not (found := self._training.get("validation")):
            return verdicts.UNMEASURED
        right, wrong = found["answered"] - found["wrong"], found["wrong"]
        return verdicts.verdict(
            f"it answers {right:.1%} of {found['num_examples']:,} examples rightly and {wrong:.1%} "
            f"wrongly, and declines the rest, at a threshold of {self.threshold}",
            is_poor=right < found["answerable"] / 3 or wrong > right,
            advice=self._advice,
        )
