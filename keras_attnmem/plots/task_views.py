"""How each task's examples are shown."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sacrebleu

from keras_attnmem import checks
from keras_attnmem.data.algorithm_batches import ALGORITHMS
from keras_attnmem.data.answers import MIN_F1, accepted, f1_score
from keras_attnmem.errors import InputError
from keras_attnmem.plots.report import Report
from keras_attnmem.plots.views import Panel, View

MAX_EXAMPLES = 1000
_GENERATED_EXAMPLES = 4
_INTRODUCTIONS = {
    "translate": (
        "Translations, and where each word looked",
        "The lowest chrF comes first: 100 is the reference itself, and a good translation in other "
        "words scores less. A step is a translated word, which shades the source words that it "
        "attended to. Below are the reference, and the candidates of the search.",
    ),
    "qa": (
        "Answers, and the sentences behind them",
        "Each sentence has the weight that a hop gave it, at first the last hop. An answer that is "
        "quoted from the story is highlighted, ⟦like this⟧.",
    ),
    "documents": (
        "Answers, and the passages behind them",
        "Each passage that was read has its weight, from how well it fits the question and how "
        "sure the reader is of a span in it. The answer is highlighted, ⟦like this⟧.",
    ),
    "respond": (
        "Responses, and the stored pairs behind them",
        "Each stored pair has its weight in the look-up. The confidence is the chance that the "
        "response is right.",
    ),
}
"""The title and the guide of a task's page."""


def explain(
    task: Any,
    data: Any = None,
    *,
    limit: int = 200,
    encoding: str = "utf-8",
    message_column: str | None = None,
    response_column: str | None = None,
    headings: str | None = None,
    empty_responses: str | None = None,
    source_column: str | None = None,
    target_column: str | None = None,
) -> Report:
    """Shows what a trained task attends to in each of some examples.

    Args:
        task: A trained task, such as a `QuestionAnswerer` or a `Translator`.
        data: The examples, in any form that the task's `evaluate` takes. Defaults to `None`,
            which only an `AlgorithmLearner` accepts: it generates up to four of its own. A
            `Responder` also takes messages without responses, in a list, a table or a `.txt` file.
        limit: Number of examples to show, from the start of `data`. At most 1,000. Defaults to
            `200`.
        encoding: Text encoding of the files. Defaults to `"utf-8"`.
        message_column: For a `Responder`, the heading of the messages. This and the following
            default to `None`, which reads `data` as the task's `evaluate` does by default.
        response_column: For a `Responder`, the heading of the responses.
        headings: For a `Responder`, `"first-row"`, or `"none"` if the table has no headings.
        empty_responses: For a `Responder`, `"skip"` or `"decline"`, as in `data.read_table`.
        source_column: For a `Translator`, the heading or the number of the sources' column.
        target_column: For a `Translator`, the heading or the number of the translations' column.

    Returns:
        A `Report`, with a `View` for each example.

    Example:

    ```python
    answerer = keras_attnmem.QuestionAnswerer()
    answerer.fit(keras_attnmem.data.generate_stories(2000), epochs=10)
    report = keras_attnmem.plots.explain(answerer, keras_attnmem.data.generate_stories(20, seed=1))
    keras_attnmem.plots.save(report, "attention.html")
    ```
    """
    table = {"message_column": message_column, "response_column": response_column}
    table |= {"headings": headings, "empty_responses": empty_responses}
    table |= {"source_column": source_column, "target_column": target_column}
    options = task.Settings.EvaluationOptions.of({k: v for k, v in table.items() if v is not None})
    checks.integer("limit", limit, high=MAX_EXAMPLES)
    reads_data = task.Settings.reads_data
    if reads_data != (data is not None):
        needs = "needs examples to draw: add" if reads_data else "makes its own examples: omit"
        raise InputError(f"The task {task.name!r} {needs} `data`.")
    if not reads_data:
        return Report([_algorithm(task, seed) for seed in range(min(limit, _GENERATED_EXAMPLES))])
    if task.name not in _VIEWS:
        raise InputError(f"The task {task.name!r} has no picture of its attention.")
    examples = task._examples_to_explain(data, encoding, options)
    columns = [examples[:limit]] if task.name == "lm" else list(zip(*examples[:limit], strict=True))
    found = task.explain(*columns[: len(task.input_names)])
    found = [{**task.settings.given(), **row} for row in found]
    views = list(map(_VIEWS[task.name], examples, found))
    for view, row in zip(views, found, strict=True):
        view.notes = [*view.notes, *([f"Note: {row['status']}."] if row["status"] != "ok" else [])]
    return Report(views, max(len(examples) - limit, 0), *_INTRODUCTIONS.get(task.name, ()))


def _hops(sentences: Sequence[str], attention: Any, highlight: Any = None) -> list[Panel]:
    hops = [f"Hop {i + 1}" for i in range(len(attention))]
    return [Panel("attention", attention, hops, sentences, highlight=highlight)] if hops else []


def _verdict(name: str, expected: str | None, found: dict) -> list[str]:
    """`expected` is None where it is not known."""
    notes = [] if expected is None else [f"Expected {name}: {expected or '(none)'}"]
    notes.append(f"The model's {name}: {found[name] or '(none)'}")
    return [*notes, f"Confidence: {found['confidence']:.2f}"]


def _mark(texts: list[str], place: int, start: int, end: int) -> tuple[int, int, int]:
    """Puts brackets around a span of one of `texts`, and returns it as a `Panel`'s highlight."""
    text = texts[place]
    texts[place] = f"{text[:start]}⟦{text[start:end]}⟧{text[end:]}"
    return place, start, end + 2


def _passages(example: Any, found: dict) -> View:
    (question, expected), highlight = example, None
    names = zip(found["sources"], found["headings"], strict=True)
    labels = [f"[{' > '.join(filter(None, name))}] " for name in names]
    passages = [label + text for label, text in zip(labels, found["passages"], strict=True)]
    if found["span"]:
        place, start, end = found["span"]
        highlight = _mark(passages, place, len(labels[place]) + start, len(labels[place]) + end)
    panel = Panel("attention", [found["attention"]], ["Weight"], passages, highlight=highlight)
    is_wrong = expected is not None and f1_score(found["answer"], expected) < MIN_F1
    return View(question, [panel], _verdict("answer", expected, found), is_wrong)


def _story(example: Any, found: dict) -> View:
    supporting = [example.story.split("\n")[line] for line in example.support]
    lines, sentences = example.story.split("\n"), list(found["sentences"])
    # Sentences can be matched to their lines, from the end, unless a line held several.
    places = [line - len(lines) for line in example.support if len(lines) - line <= len(sentences)]
    places = [place for place in places if sentences[place] in supporting]
    highlight = _mark(sentences, *found["span"]) if found.get("span") else None
    for place in places:
        sentences[place] += " (supporting)"
    if found.get("pretrained"):
        is_wrong = f1_score(found["answer"], example.answer) < MIN_F1
    else:
        is_wrong = found["answer"].casefold() not in map(str.casefold, accepted(example.answer))
    notes = _verdict("answer", example.answer, found)
    panels, last = _hops(sentences, found["attention"], highlight), len(found["attention"]) - 1
    return View(example.question, panels, notes, is_wrong, step=max(last, 0))


def _exchange(message: str, expected: str | None, found: dict, panels: list[Panel]) -> View:
    is_wrong = expected not in (None, found["response"])
    return View(message, panels, _verdict("response", expected, found), is_wrong)


def _dialog(turn: Any, found: dict) -> View:
    panels = _hops(found["sentences"], found["attention"])
    return _exchange(turn.message, turn.response, found, panels)


def _response(pair: Any, found: dict) -> View:
    stored = [f"{m} → {r}" for m, r in zip(found["messages"], found["responses"], strict=True)]
    panel = Panel("attention", [found["attention"]], ["Weight"], stored)
    return _exchange(pair[0], pair[1], found, [panel])


def _translation(pair: Any, found: dict) -> View:
    ranked = zip(found["candidate_scores"], found["candidates"], strict=True)
    chrf = sacrebleu.sentence_chrf(found["translation"], [pair.target]).score
    notes = [
        f"chrF: {chrf:.0f}",
        f"Reference: {pair.target}",
        *(f"The model's, with log-probability {score:.2f}: {text}" for score, text in ranked),
    ]
    panels = []
    if words := found.get("alignment"):
        panels.append(Panel("attention", words["weights"], words["target"], words["source"]))
    return View(pair.source, panels, notes, score=chrf)


def _sentence(text: str, found: dict) -> View:
    tokens, bits = found["tokens"], -np.array([found["token_log_probs"]]) / np.log(2)
    panels = []
    if tokens:
        panels.append(Panel("surprise, in bits", np.minimum(bits, 20), ["surprise"], tokens, 20))
    if np.size(found["attention"]):
        # A token is predicted at the word before it. Only a memory network attends to that word.
        spread = np.zeros((len(tokens), len(tokens)))
        for step, weights in enumerate(found["attention"]):
            places = step - int(found["model"] != "memn2n") - np.arange(len(weights))
            spread[step, places[places >= 0]] = np.array(weights)[places >= 0]
        before = ["<s>", *tokens[:-1]]
        panels.append(Panel("attention while predicting each word", spread, tokens, before))
    return View(text, panels, [f"Log-probability: {found['log_prob']:.2f}"])


def _algorithm(task: Any, seed: int) -> View:
    algorithm = ALGORITHMS[task.settings.task]
    length = min(algorithm.lengths[-1], 2 if algorithm.has_lessons else 8)
    inputs, targets, due = (x[0] for x in algorithm.make(np.random.default_rng(seed), 1, length))
    found = task.predict(inputs) if task.settings.cell == "lstm" else task.explain(inputs)
    outputs = found.pop("outputs") * due[:, None]
    shown = {"input": inputs, "target": targets, "output": outputs}
    for name in ("write_weights", "read_weights"):
        shown |= {name.replace("_", " "): found[name].max(axis=1)} if name in found else {}
    shown |= {"usage": found["usage"]} if "usage" in found else {}
    gates = [name for name in found if "gate" in name]
    if gates:
        label = ", ".join(name.split("_")[0] for name in gates)
        shown[f"gates: {label}"] = np.hstack([found[n].reshape(len(inputs), -1) for n in gates])
    errors = int(np.sum((outputs > 0.5) != targets))
    panels = [Panel(name, np.clip(values, 0, 1)) for name, values in shown.items()]
    return View(task.settings.task, panels, [f"Bit errors: {errors}"], errors > 0)


_VIEWS: dict[str, Callable[[Any, dict], View]] = {
    "qa": _story,
    "documents": _passages,
    "dialog": _dialog,
    "respond": _response,
    "translate": _translation,
    "lm": _sentence,
}
