"""Write api.md and commands.md from the docstrings: `python docs/generate_reference.py`."""

import inspect
import re
from pathlib import Path

import analysis.api
import tune_tae
from tune_tae.__main__ import COMMANDS
from tune_tae.cli.app import create_app

NOTICE = "This page is generated from the docstrings by `python docs/generate_reference.py`."
SECTION_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
ENTRY = re.compile(r"^(\S.*)((?:\n    .*)*)", re.MULTILINE)


def format_docstring(member):
    """Convert a numpydoc docstring to Markdown."""
    summary, *sections = SECTION_HEADING.split((inspect.getdoc(member) or "").replace("``", "`"))
    summary, marker, example = summary.partition(">>>")
    if marker:
        sections += ["Examples", marker + example]
    blocks = [summary.strip()]
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        if heading == "Examples":
            blocks.append(f"```pycon\n{body.strip()}\n```")
            continue
        entries = [
            " ".join([f"- `{name}`", *description.split()])
            for name, description in ENTRY.findall(body)
        ]
        blocks += [f"{heading}:", "\n".join(entries)]
    return "\n\n".join(filter(None, blocks))


def format_signature(name, member):
    """Return a call with the default values and without annotations."""
    signature = inspect.signature(member)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return f"{name}{signature.replace(parameters=parameters, return_annotation=signature.empty)}"


def is_own_member(member):
    function = getattr(member, "fget", None) or getattr(member, "__func__", member)
    return inspect.isfunction(function) and function.__module__.startswith(("tune_tae", "analysis"))


def format_object(qualified_name, member):
    blocks = [f"## {qualified_name}"]
    if inspect.isfunction(member) or "__init__" in vars(member):
        blocks.append(f"`{format_signature(member.__name__, member)}`")
    blocks.append(format_docstring(member))
    for name, method in inspect.getmembers(member) if inspect.isclass(member) else []:
        if not name.startswith("_") and is_own_member(method) and inspect.getdoc(method):
            heading = name if isinstance(method, property) else format_signature(name, method)
            blocks += [f"### `{heading}`", format_docstring(method)]
    return "\n\n".join(blocks)


def build_pages():
    """Return the content of each generated page, by file name."""
    names = sorted(tune_tae.__all__, key=str.lower)
    objects = {f"tune_tae.{name}": getattr(tune_tae, name) for name in names}
    objects |= {f"analysis.api.{n}": getattr(analysis.api, n) for n in analysis.api.__all__}
    api = ["# Python reference", NOTICE, *(format_object(*item) for item in objects.items())]
    commands = ["# Command reference", NOTICE]
    for name, command in COMMANDS.items():
        app = create_app(f"tune-tae {name}", command)
        commands.append(app.generate_docs(heading_level=2).strip())
    return {"api.md": "\n\n".join(api) + "\n", "commands.md": "\n\n".join(commands) + "\n"}


if __name__ == "__main__":
    for file_name, content in build_pages().items():
        Path(__file__).with_name(file_name).write_text(content, encoding="utf-8")
