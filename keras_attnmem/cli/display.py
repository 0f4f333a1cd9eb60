"""Showing results on a terminal."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from keras_attnmem.printable import printable


def print_metrics(metrics: Mapping[str, Any], indent: str = "") -> None:
    """A line for each metric."""
    for name, value in metrics.items():
        if name == "thresholds":
            _print_thresholds(value)
        elif isinstance(value, dict):
            print(f"{indent}{name}:")
            print_metrics(value, indent + "  ")
        else:
            shown = round(value, 4) if isinstance(value, float) else value
            print(printable(f"{indent}{name}: {shown}"))


def _print_thresholds(rows: Mapping[str, Mapping[str, float]]) -> None:
    print("threshold  answered   wrong  overall accuracy")
    for threshold, row in rows.items():
        shares = f"{row['answered']:8.1%}  {row['wrong']:6.1%}  {row['overall_accuracy']:16.1%}"
        print(f"{threshold:>9}  {shares}")


def print_hops(question: str, explanation: Mapping[str, Any]) -> None:
    """The table of Sukhbaatar et al.: a row for each sentence, a column for each hop."""
    attention = explanation["attention"]
    table = Table("Story", box=box.SIMPLE_HEAD, show_edge=False)
    table.columns[0].overflow = "fold"
    for hop in range(len(attention)):
        table.add_column(f"Hop {hop + 1}", justify="right")
    sentences = [Text(printable(sentence)) for sentence in explanation["sentences"]]
    if explanation.get("span"):
        place, start, end = explanation["span"]
        sentences[place].stylize("underline", start, end)
    for sentence, *weights in zip(sentences, *attention, strict=True):
        cells = [
            Text(f"{w:.2f}", "bold" if w >= 0.5 else "dim" if w < 0.05 else "") for w in weights
        ]
        table.add_row(sentence, *cells)
    console = Console(highlight=False)
    console.print(table)
    answer = Text(printable(explanation["answer"]), "bold")
    console.print(Text(f" {printable(question)}"), answer, f"({explanation['confidence']:.2f})")
    if explanation["status"] != "ok":
        console.print(Text(f" Note: {explanation['status']}."))
    console.print()
