"""Writing sections as one HTML file that works offline."""

import contextlib
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from pathlib import Path

import altair as alt
import jinja2
import vl_convert

from tune_tae.core.storage import get_cache_directory, write_file_atomically
from tune_tae.reporting.section import Section

PAGE_HEADER = '<!doctype html>\n<html lang="en" class="tune-tae">'
"""The first two lines of every page, by which `check_output_path` recognizes an earlier one."""


def write_page(
    path: Path,
    title: str,
    sections: Sequence[Section],
    caveats: Sequence[str] = (),
    verdict: Sequence[str] = (),
) -> Path:
    """Write a self-contained page whose content security policy blocks every request.

    Parameters
    ----------
    path : Path
        File to write. Missing parent directories are created.
    title : str
        Page heading. A section with the same title has no heading of its own.
    sections : sequence of Section
    caveats, verdict : sequence of str
        Highlighted paragraphs above the sections.

    Returns
    -------
    Path
        ``path``.
    """
    page = _load_template().render(
        title=title,
        sections=sections,
        caveats=caveats,
        verdict=verdict,
        vega_bundle=_load_vega_bundle(),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file_atomically(path.resolve(), page)
    return path


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tune_tae.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("page.html")


@cache
def _load_vega_bundle() -> str:
    """Return the Vega libraries as one script, cached on disk since bundling takes 2 seconds."""
    version = alt.SCHEMA_VERSION.rpartition(".")[0]
    converter_version = metadata.version("vl-convert-python")
    path = get_cache_directory() / f"vega-lite-{version}-vl-convert-{converter_version}.js"
    with contextlib.suppress(OSError):
        return path.read_text(encoding="utf-8")
    bundle = vl_convert.javascript_bundle(vl_version=version)  # type: ignore[call-arg]
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file_atomically(path, bundle)
    return bundle
