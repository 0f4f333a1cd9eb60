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
from keras_attnmem.plots.views import View
from keras_attnmem.printable import printable
from keras_attnmem.storage.files import replacing


@dataclasses.dataclass
class Report:
    """`views` of examples. A notebook shows it as an interactive page, under its `title` and a
    `guide` on how to read it."""

    views: Sequence[View]
    num_left_out: int = 0
    title: str = "What the model attended to"
    guide: str = "Darker means more attention. Point at a step, or move the slider, to see its own."

    def figure(self, index: int = 0) -> Figure:
        """One example as a picture."""
        return draw(self.views[checks.integer("index", index, 0, len(self.views) - 1)])

    def html(self) -> str:
        """A page that needs no other file and no network."""
        views = sorted(self.views, key=lambda view: view.score or 0)
        data = {"views": list(map(_plain, views)), "leftOut": self.num_left_out}
        data |= {"title": printable(self.title), "guide": printable(self.guide)}
        page = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        return page.replace(
            "/*DATA*/", json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
        )

    def _repr_html_(self) -> str:
        page = html.escape(self.html())
        return (
            f'<iframe sandbox="allow-scripts" width="100%" height="600" srcdoc="{page}"></iframe>'
        )


def save(shown: Report | Figure, path: FilePath) -> Path:
    """Writes a figure or a report's first example as `.png` or `.svg`, or a report as `.html`."""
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

    panels = [
        {
            "name": printable(panel.name),
            "weights": panel.weights.round(2).tolist(),
            "steps": texts(panel.steps),
            "items": texts(panel.items),
            "top": panel.top,
            "isTable": panel.is_table,
        }
        for panel in view.panels
    ]
    return {
        "title": printable(view.title),
        "panels": panels,
        "notes": texts(view.notes),
        "isWrong": bool(view.is_wrong),
        "score": view.score,
    }
