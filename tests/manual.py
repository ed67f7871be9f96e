"""Run the examples on a page of the manual, as a reader would: in order, in an empty folder.

The kind of a fenced block says what happens to it:

    python                      runs, and keeps its names for the page's later blocks
    sh                          runs; `ownrange` in this process, and the rest in bash
    KIND title="NAME.SUFFIX"    is saved as that file
    text title="Output"         must be lines that the block before it printed
    any other                   is only shown

A block that cannot run here follows a line `<!-- not run: the reason -->`.

`python tests/manual.py PAGE...` runs pages, redraws the pictures that their examples make, and
brings the numbers in their output up to date. Read the words around them afterwards.
"""

import contextlib
import io
import math
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from ownrange.cli._app import run

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_BLOCK = re.compile(
    r'^(<!-- not run: .+ -->\n+)?```(\w*)(?: title="(.+)")?\n((?s:.*?))^```$', re.MULTILINE
)
_COMMAND = re.compile(r"^(?:ownrange|python3 run\.py(?= demo)) (.*)\n", re.MULTILINE)
_PICTURE = re.compile(r"!\[[^]]*]\(([^)]+)\)")
# Digits inside a name or a date, as in sim-042 and 2025-06-02, are part of the word.
_NUMBER = re.compile(r"(?<![\w.-])[-−]?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?(?![\w-])")


class Block(NamedTuple):
    not_run: bool
    kind: str
    title: str
    text: str


def blocks(page):
    found = _BLOCK.findall(page.read_text(encoding="utf-8"))
    return [Block(bool(mark), *rest) for mark, *rest in found]


def commands(script):
    """A script's `ownrange` commands as lists of arguments, and the stretches between as text."""
    pieces = _COMMAND.split(script.replace("\\\n", ""))
    return [
        shlex.split(piece, comments=True) if i % 2 else piece
        for i, piece in enumerate(pieces)
        if piece.strip()
    ]


def follow(page):
    """Run a page in the current folder. Yields each block with what was last printed."""
    names, printed = {"__name__": "__main__"}, ""
    for block in blocks(page):
        if block.not_run:
            continue
        if Path(block.title).suffix:
            Path(block.title).write_text(block.text, encoding="utf-8")
        elif block.kind in ("python", "sh"):
            printed = _execute(block, names)
        yield block, printed


def _execute(block, names):
    screen = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    try:
        with contextlib.redirect_stdout(screen), contextlib.redirect_stderr(screen):
            if block.kind == "python":
                exec(block.text, names)
            else:
                _shell(block.text)
    except Exception as error:
        error.add_note(f"In the example:\n{block.text}\n{screen.buffer.getvalue().decode()}")
        raise
    return screen.buffer.getvalue().decode()


def _shell(script):
    for command in commands(script):
        if isinstance(command, list):
            assert run(command) == 0
        else:
            python = f'python() {{ {shlex.quote(sys.executable)} "$@"; }}\n'
            print(subprocess.check_output(["bash", "-ec", python + command], text=True), end="")


def counterparts(shown, printed):
    """For each line shown, the next line printed that has the same words, or None.

    Empty lines, and `...` for lines left out, stand for themselves.
    """
    rest, found = printed.splitlines(), []
    for line in shown.splitlines():
        alike = [i for i, other in enumerate(rest) if _words(other) == _words(line)]
        if line.strip() in ("", "..."):
            found.append(line)
        elif alike:
            found.append(rest[alike[0]].rstrip())
            rest = rest[alike[0] + 1 :]
        else:
            found.append(None)
    return found


def _words(line):
    return _NUMBER.sub("#", line).split()


def agree(shown, printed):
    """Whether two lines' numbers tell the same story. The last digits vary with the processor."""
    return all(map(_close, _NUMBER.findall(shown), _NUMBER.findall(printed)))


def _close(*typed):
    a, b = (float(x.replace(",", "").replace("−", "-")) for x in typed)
    if 0 < min(a, b) < 0.01:  # a small p-value
        return math.isclose(math.log(a), math.log(b), rel_tol=0.1)
    whole = all(x.lstrip("-−").isdigit() for x in typed)
    return math.isclose(a, b, rel_tol=0.1, abs_tol=1 if whole else 0.02)


def pictures(page):
    return [page.parent / name for name in _PICTURE.findall(page.read_text(encoding="utf-8"))]


def refresh(page):
    text = page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sys.path.insert(0, folder)
        for block, printed in follow(page):
            if block.title == "Output":
                lines = counterparts(block.text, printed)
                if None in lines:
                    print(f"{page.name} shows:\n{block.text}\nbut this was printed:\n{printed}")
                else:
                    text = text.replace(block.text, "\n".join(lines) + "\n")
        for picture in pictures(page):
            if Path(picture.name).exists():
                drawn = Image.open(picture.name).convert("RGB")
                drawn.quantize(128, dither=Image.Dither.NONE).save(picture, optimize=True)
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        refresh(Path(name).resolve())
