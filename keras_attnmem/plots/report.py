"""Several examples as one page, and saving pages and pictures."""

import dataclasses
import html
import json
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from keras_attnmem import checks
from keras_attnmem.data.lines import FilePath
from keras_attnmem.plots.figures import draw
from keras_attnmem.plots.views import Panel, View
from keras_attnmem.printable import printable
from keras_attnmem.storage.files import replacing


@dataclasses.dataclass
class Report:
    """Several examples with their attention weights, as an interactive page or as figures.

    A notebook displays it as the page, and `save` writes it to a file.

    Args:
        views: A `View` for each example.
        num_left_out: Number of further examples, which the page says it does not show. Defaults
            to `0`.
        title: The page's heading. Defaults to `"What the model attended to"`.
        guide: The text below the heading. Defaults to a line on how to read the shading.

    Example:

        >>> panel = keras_attnmem.plots.Panel("attention", [[0.9, 0.1]], ["chat"], ["cat", "dog"])
        >>> report = keras_attnmem.plots.Report([keras_attnmem.plots.View("A cat", [panel])])
        >>> "A cat" in report.html()
        True
    """

    views: Sequence[View]
    num_left_out: int = 0
    title: str = "What the model attended to"
    guide: str = "Darker means more attention."

    def figure(self, index: int = 0) -> Figure:
        """Draws one example.

        Args:
            index: Its place in `views`. Defaults to `0`.

        Returns:
            A matplotlib `Figure`.
        """
        return draw(self.views[checks.integer("index", index, 0, len(self.views) - 1)])

    def html(self) -> str:
        """Returns the page as a string of HTML, which needs no other file and no network."""
        views = sorted(self.views, key=lambda view: view.score or 0)
        data = {"views": list(map(_plain, views)), "leftOut": self.num_left_out}
        data |= {"title": printable(self.title), "guide": printable(self.guide)}
        page = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        script = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
        return page.replace("/*DATA*/", script)

    def _repr_html_(self) -> str:
        page = html.escape(self.html())
        return (
            f'<iframe sandbox="allow-scripts" width="100%" height="600" srcdoc="{page}"></iframe>'
        )


def save(shown: Report | Figure, path: FilePath) -> Path:
    """Writes a figure or a report to a file, whole or not at all.

    Args:
        shown: A matplotlib `Figure` or a `Report`.
        path: A name that ends in `.png` or `.svg`, for a figure or a report's first example, or
            in `.html`, for a whole report. Missing folders are created.

    Returns:
        `path`, as a `pathlib.Path`.

    Example:

        >>> import tempfile
        >>> view = keras_attnmem.plots.View("A", [keras_attnmem.plots.Panel("usage", np.eye(2))])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     report = keras_attnmem.plots.Report([view])
        ...     keras_attnmem.plots.save(report, f"{folder}/page.html").name
        'page.html'
    """
    path = Path(path)
    suffixes = [".png", ".svg", *([".html"] if isinstance(shown, Report) else [])]
    if path.suffix.lower() not in suffixes:
        raise checks.refuse("path", f"a name that ends in {' or '.join(suffixes)}", str(path))
    with replacing(path) as draft:
        if not isinstance(shown, Report):
            shown.savefig(draft)
        elif path.suffix.lower() == ".html":
            draft.write_text(shown.html(), encoding="utf-8")
        else:
            shown.figure().savefig(draft)
    return path


def _plain(view: View) -> dict[str, Any]:
    def texts(labels: Sequence[str] | None) -> list[str] | None:
        return None if labels is None else [printable(str(label)) for label in labels]

    def highlight(panel: Panel) -> dict[str, Any] | None:
        if not (panel.highlight and panel.items):
            return None
        item, start, end = panel.highlight
        label = panel.items[item]
        return {"item": item, "parts": texts([label[:start], label[start:end], label[end:]])}

    panels = [
        {
            "name": printable(panel.name),
            "weights": panel.weights.round(2).tolist(),
            "steps": texts(panel.steps),
            "items": texts(panel.items),
            "top": panel.top,
            "isTable": panel.is_table,
            "highlight": highlight(panel),
        }
        for panel in view.panels
    ]
    return {
        "title": printable(view.title),
        "panels": panels,
        "notes": texts(view.notes),
        "isWrong": bool(view.is_wrong),
        "score": view.score,
        "step": view.step,
    }
