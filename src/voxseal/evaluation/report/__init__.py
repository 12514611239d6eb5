"""Results as sections of text, tables and charts, and those as one self-contained page.

The page needs no other file, runs no script and makes no connection.
"""

import base64
from collections.abc import Sequence
from importlib.metadata import version
from importlib.resources import files
from importlib.util import find_spec

from voxseal.errors import SettingError
from voxseal.evaluation.report.content import Chart, Section, Series, Table

__all__ = ["Chart", "Section", "Series", "Table", "render_report", "require_report_extra"]


def require_report_extra() -> None:
    """Call this before long work that ends in a report."""
    if not (find_spec("jinja2") and find_spec("matplotlib")):
        raise SettingError("A report needs matplotlib and Jinja: pip install 'voxseal[report]'.")


def render_report(title: str, sections: Sequence[Section]) -> str:
    """Make the HTML page of a report.

    Args:
        title: Its heading, as plain text.
        sections: Such as those of `evaluation_sections`.

    Returns:
        The page's text, in ASCII so that it survives being saved in any encoding.

    Raises:
        SettingError: `voxseal[report]` is not installed.
    """
    require_report_extra()
    import jinja2

    from voxseal.evaluation.report.charts import draw

    def image(chart: Chart) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(draw(chart)).decode()

    source = (files(__package__) / "page.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
    page = template.render(title=title, sections=sections, image=image, version=version("voxseal"))
    return page.encode("ascii", "xmlcharrefreplace").decode()
