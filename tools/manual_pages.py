"""MkDocs hooks: the pages of the manual that are made at build time, and a check of the result.

Whatever only MkDocs understands is added here, so that docs/ stays plain Markdown.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import typer.main
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File

import striate
from striate.cli import app

ROOT = Path(__file__).parents[1]
ROOT_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "LICENSE": "LICENSE.txt"}
COMMANDS_PAGE = "reference/commands.md"
REMOTE_RESOURCE = re.compile(r"<(?:script|link|img|iframe)\b[^>]*\b(?:src|href)=\"(?:https?:)?//")


def on_files(files, config):
    """Add the files of the repository's root, and each reference page that the navigation names."""
    pages = {uri: (ROOT / name).read_text("utf-8") for name, uri in ROOT_PAGES.items()}
    pages[COMMANDS_PAGE] = commands_page()
    for package in re.findall(r"reference/(striate[\w.]*)\.md", str(config.nav)):
        pages[f"reference/{package}.md"] = package_page(package)
    for uri, content in pages.items():
        files.append(File.generated(config, uri, content=content))
    return files


def on_page_markdown(markdown, page, **_):
    """Make the links that work on a git host work in the site."""
    if page.file.src_uri in ROOT_PAGES.values():
        markdown = markdown.replace("](docs/", "](")
    for name, uri in ROOT_PAGES.items():
        markdown = re.sub(rf"\]\((\.\./)?{re.escape(name)}", f"]({uri}", markdown)
    return link_to_reference(markdown) if page.file.src_uri == "api.md" else markdown


def on_post_page(html, page, **_):
    """Refuse a page that would make the reader's browser call another host."""
    if found := REMOTE_RESOURCE.search(html):
        raise PluginError(f"{page.file.src_uri} loads something from a third party: {found[0]}")


def package_page(package: str) -> str:
    """The docstrings of a package's public names."""
    if package != "striate":
        return f"# {package}\n\n::: {package}\n    options:\n      members_order: alphabetical\n"
    # These names load lazily, so the source has no `__all__` to read. Functions come first.
    names = sorted(striate.__all__, key=lambda name: (name[0].isupper(), name))
    options = "    options:\n      show_root_heading: true\n      show_root_full_path: false\n"
    return "# striate\n\n" + "\n".join(f"::: striate.{name}\n{options}" for name in names)


def link_to_reference(markdown: str) -> str:
    """Link each name in a table's first column to its docstring, in the heading's package."""
    lines, package = [], ""
    for line in markdown.splitlines():
        if heading := re.fullmatch(r"## `([\w.]+)`", line):
            package = heading[1]
        elif line.startswith("| `"):
            names, rest = line.split(" | ", 1)
            names = re.sub(r"`(\w+)[^`]*`", rf"[\g<0>][{package}.\1]", names)
            line = f"{names} | {rest}"
        lines.append(line)
    return "\n".join(lines)


def commands_page() -> str:
    """What `--help` prints for every command."""
    return "# Commands\n\n" + "\n".join(help_sections(typer.main.get_command(app), "striate"))


def help_sections(command, name: str) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, subcommand in command.commands.items():
            yield from help_sections(subcommand, f"{name} {word}")
    else:
        text = command.get_help(command.context_class(command, info_name=name, terminal_width=90))
        yield f"## {name}\n\n```text\n{text}\n```\n"
