"""Every Python block of the manual runs, and every shell example uses real commands and options.

A page's Python blocks run in order and share their variables, offline and in an empty folder. One
that starts with `>>>` is a doctest. Any other is a script, and a `text` block right after it is
what it must print. In both, `...` stands for any text.

With `--update-figures`, a picture that a page saves as NAME and shows as figures/NAME is renewed.
"""

import contextlib
import doctest
import io
import re
import shlex
import shutil
import socket
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import pytest
import typer.main
from PIL import Image

from striate.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


class Block(NamedTuple):
    language: str
    source: str
    printed: str | None
    lines_before: int


def blocks(page, *languages):
    text = page.read_text("utf-8")
    found = [
        Block(*match.groups(), text.count("\n", 0, match.start(2)))
        for match in FENCE.finditer(text)
    ]
    return [block for block in found if not languages or block.language in languages]


def each_page_with(*languages):
    pages = [page for page in PAGES if blocks(page, *languages)]
    return pytest.mark.parametrize("page", pages, ids=[page.stem for page in pages])


def run_doctest(block, page, variables):
    parser, report = doctest.DocTestParser(), io.StringIO()
    test = parser.get_doctest(block.source, variables, page.name, str(page), block.lines_before)
    runner = doctest.DocTestRunner(verbose=False, optionflags=FLAGS | doctest.FAIL_FAST)
    if runner.run(test, out=report.write, clear_globs=False).failed:
        pytest.fail(report.getvalue(), pytrace=False)
    variables.update(test.globs)


def run_script(block, page, variables):
    program = compile("\n" * block.lines_before + block.source, page, "exec")
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(program, variables)
    printed = output.getvalue()
    if block.printed and not doctest.OutputChecker().check_output(block.printed, printed, FLAGS):
        where = f"{page.name}:{block.lines_before}"
        pytest.fail(f"{where} shows\n{block.printed}but prints\n{printed}", pytrace=False)


def update_figures(page, folder):
    for link in re.findall(r"!\[[^\]]*\]\(([^)]+)\)", page.read_text("utf-8")):
        drawn = folder / Path(link).name
        if drawn.exists() and drawn.suffix == ".png":
            with Image.open(drawn) as picture:  # a palette makes it a third of the size
                small = picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
            small.save(page.parent / link, optimize=True)
        elif drawn.exists():
            shutil.copyfile(drawn, page.parent / link)


@pytest.fixture
def offline(monkeypatch):
    def refuse(_socket, address):
        pytest.fail(f"an example connects to {address}")

    monkeypatch.setattr(socket.socket, "connect", refuse)


@each_page_with("python", "pycon")
def test_python_blocks_run_and_print_what_is_shown(page, tmp_path, monkeypatch, offline, request):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    request.addfinalizer(lambda: plt.close("all"))
    variables = {"__name__": "__main__"}
    for block in blocks(page, "python", "pycon"):
        run = run_doctest if block.source.startswith(">>>") else run_script
        run(block, page, variables)
    if request.config.getoption("--update-figures"):
        update_figures(page, tmp_path)


@each_page_with("sh")
def test_shell_examples_use_real_commands_and_options(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    script = "".join(block.source for block in blocks(page, "sh")).replace("\\\n", " ")
    for line in script.splitlines():
        program, *words = shlex.split(line, comments=True) or [""]
        if program == "make":
            assert words[0] in targets, line
        elif program == "striate":
            command = typer.main.get_command(app)
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            command.make_context(line, words)  # parses and checks the options, and runs nothing


@each_page_with()
def test_no_block_escapes_these_tests(page):
    assert {block.language for block in blocks(page)} <= {"python", "pycon", "sh", "text"}
    assert not re.search(r"^ +```|doctest: \+SKIP", page.read_text("utf-8"), re.M)
