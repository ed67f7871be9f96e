"""Write nested dicts as TOML, which the standard library can only read."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any


def dumps(table: Mapping[str, Any]) -> str:
    return "\n".join(_lines(table, "")) + "\n"


def write_whole(text: str, path: str | os.PathLike[str]) -> None:
    """The file takes its name only when it is complete."""
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".ownrange-") as folder:
        draft = Path(folder) / "prior"
        draft.write_text(text, encoding="utf-8")
        draft.replace(target)


def _lines(table: Mapping[str, Any], prefix: str) -> Iterator[str]:
    yield from (f"{_key(k)} = {_value(v)}" for k, v in table.items() if not _nested(v))
    for key, value in table.items():
        name = prefix + _key(key)
        if isinstance(value, Mapping):
            if not value or not all(map(_nested, value.values())):
                yield from ("", f"[{name}]")
            yield from _lines(value, f"{name}.")
        elif _nested(value):
            for item in value:
                yield from ("", f"[[{name}]]", *_lines(item, f"{name}."))


def _nested(value: Any) -> bool:
    """Whether it is a table, or a list of tables."""
    return isinstance(value[0] if isinstance(value, list) and value else value, Mapping)


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: Any) -> str:
    if isinstance(value, str | bool):
        # These are the same in JSON, once DEL is escaped.
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if isinstance(value, list | tuple):
        if value and isinstance(value[0], list | tuple):
            return "".join(["[\n", *(f"  {_value(row)},\n" for row in value), "]"])
        return f"[{', '.join(map(_value, value))}]"
    return str(value) if isinstance(value, Integral) else repr(float(value))
