"""What MkDocs needs to build the site from files that are written to be read where they lie."""

import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[1]
FROM_ROOT = {"index.md": "README.md", "changelog.md": "CHANGELOG.md"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the pages that lie outside docs/, with their links moved to match."""
    for page, source in FROM_ROOT.items():
        text = (ROOT / source).read_text(encoding="utf-8").replace("](docs/", "](")
        text = text.replace("](CHANGELOG.md", "](changelog.md")
        files.append(File.generated(config, page, content=text))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Turn links out of docs/ to those pages."""
    for page, source in FROM_ROOT.items():
        markdown = markdown.replace(f"../{source}", page)
    return markdown


class Docstrings(griffe.Extension):
    """Link the pages that docstrings name, and set their examples as code."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            text = re.sub(r"docs/([\w-]+\.md)", r"[\g<0>](../\1)", obj.docstring.value)
            # mkdocstrings knows this section only by its plural.
            obj.docstring.value = re.sub("(?m)^Example:$", "Examples:", text)
