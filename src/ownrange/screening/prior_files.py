"""Prior files: TOML that a person can read and write. docs/priors.md describes the format."""

import json
import math
import os
import tempfile
import tomllib
from collections.abc import Iterable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from ownrange.priors.persistence import Persistence
from ownrange.priors.prior import Component, Drift, Outliers, Prior, StratifiedPrior

FORMAT = 1
BUILT_IN = ("te-male", "hgb-athletes")
LARGEST_FILE = 10_000_000  # bytes

AnyPrior = Prior | StratifiedPrior
PriorSource = AnyPrior | str | os.PathLike[str]

_TEXT_KEYS = ("name", "marker", "unit", "source", "family", "side")
_TERMS = ("drift", "outliers", "persistence", "pairs")


def load_prior(source: PriorSource) -> AnyPrior:
    """A prior from a built-in name (`te-male`) or the path of a prior file."""
    priors = load_priors(source)
    if len(priors) > 1:
        raise ValueError(
            f"{source} holds priors for several markers ({', '.join(priors)}): "
            "choose one with load_priors(path)[marker]"
        )
    return next(iter(priors.values()))


def load_priors(source: PriorSource) -> dict[str, AnyPrior]:
    """Every prior in a file, by marker."""
    if isinstance(source, Prior | StratifiedPrior):
        return {source.marker: source}
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"prior must be a Prior, a built-in name or a path, not {source!r}")
    try:
        table = tomllib.loads(_read(source))
        version = table.pop("format", None)
        if version != FORMAT:
            found = "has no format line" if version is None else f"has format {version!r}"
            raise ValueError(f"it {found}, and this release reads `format = {FORMAT}`")
        if "markers" not in table:
            prior = _any_prior(table)
            return {prior.marker: prior}
        _keys(table, "the file", ["markers"])
        return _each(table, "markers", _any_prior)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"prior {source}: {error}") from None


def one_prior(source: PriorSource, stratum: Any = None) -> Prior:
    """The prior that a source holds, or that of one of its strata."""
    prior = load_prior(source)
    if isinstance(prior, Prior):
        if stratum is not None:
            raise ValueError("a stratum was given, but this prior has no strata")
        return prior
    if stratum is None:
        raise ValueError(f"this prior has strata ({', '.join(prior.strata)}): name the stratum")
    return prior[stratum]


def save_priors(priors: Mapping[str, AnyPrior], path: str | os.PathLike[str]) -> None:
    """Write the priors of several markers to one file."""
    write_whole(dumps(priors), path)


def dumps(priors: Any) -> str:
    """The file's text for one prior, or for a mapping from markers to priors."""
    lines = [f"format = {FORMAT}"]
    if isinstance(priors, Mapping):
        for marker, prior in priors.items():
            lines += _lines(prior, f"markers.{_quoted(marker)}.")
    else:
        lines += _lines(priors, "")
    return "\n".join(lines) + "\n"


def write_whole(text: str, path: str | os.PathLike[str]) -> None:
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".ownrange-") as folder:
        draft = Path(folder) / "prior"
        draft.write_text(text, encoding="utf-8")
        draft.replace(target)


def _read(source: str | os.PathLike[str]) -> str:
    if source in BUILT_IN:
        return (resources.files("ownrange.priors") / "builtin" / f"{source}.toml").read_text()
    try:
        with Path(source).open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise ValueError(
            f"{error.strerror}; give the path of a prior file, or one of: {', '.join(BUILT_IN)}"
        ) from None
    if len(content) > LARGEST_FILE:
        raise ValueError(f"a prior file has at most {LARGEST_FILE:,} bytes")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text, which TOML requires: save it as UTF-8") from None


def _each(table: dict[str, Any], key: str, parse: Any) -> dict[str, Any]:
    if not isinstance(table[key], dict) or not table[key]:
        raise ValueError(f"{key} must be tables, written [{key}.NAME]")
    parsed = {}
    for name, part in table[key].items():
        try:
            parsed[name] = parse(part)
        except ValueError as error:
            raise ValueError(f"[{key}.{name}]: {error}") from None
    return parsed


def _any_prior(table: Any) -> AnyPrior:
    if not isinstance(table, dict) or "strata" not in table:
        return _prior(table)
    _keys(table, "a stratified prior", ["strata"], ["by", "name"])
    strata = _each(table, "strata", _prior)
    return StratifiedPrior(strata, table.get("by", ""), table.get("name", ""))


def _prior(table: Any) -> Prior:
    _keys(table, "the prior", ["family", "set_point", "within"], [*_TEXT_KEYS, *_TERMS])
    groups = table["set_point"] if isinstance(table["set_point"], list) else [table["set_point"]]
    within = _keys(table["within"], "[within]", ["geometric_mean"], ["geometric_sd"])
    terms: dict[str, Any] = {}
    if "drift" in table:
        terms["drift"] = Drift(**_keys(table["drift"], "[drift]", ["per_year"], ["typical_gap"]))
    if "outliers" in table:
        given = _keys(table["outliers"], "[outliers]", ["rate", "scale"], ["shift", "far"])
        terms["outliers"] = Outliers(**given)
    if "persistence" in table:
        given = _keys(table["persistence"], "[persistence]", [], Persistence._fields)
        terms["persistence"] = Persistence(**given)
    if "pairs" in table:
        pairs = table["pairs"]
        if not isinstance(pairs, list) or any(
            not isinstance(p, list) or len(p) != 2 for p in pairs
        ):
            raise ValueError("pairs must be a list of [mean, CV]")
        terms["pairs"] = tuple(map(tuple, pairs))
    return Prior(
        components=tuple(_component(group, table["family"]) for group in groups),
        within=within["geometric_mean"],
        within_gsd=within.get("geometric_sd", 1.0),
        **terms,
        **{key: table[key] for key in _TEXT_KEYS if key in table},
    )


def _component(table: Any, family: str) -> Component:
    logs = family != "normal" and isinstance(table, dict) and "log_mean" in table
    names = ["log_mean", "log_sd"] if logs else _set_point_keys(family)
    hint = "" if family == "normal" else " (or log_mean and log_sd)"
    _keys(table, f"a {family} [[set_point]]", names, ["weight"], hint)
    centre, width = (table[name] for name in names)
    if logs:
        if not all(isinstance(x, int | float) for x in (centre, width)) or not width > 0:
            raise ValueError("log_mean must be a number, and log_sd a number above 0")
        centre, width = math.exp(centre), math.exp(width)
    return Component(table.get("weight", 1.0), centre, width)


def _set_point_keys(family: str) -> list[str]:
    return ["mean", "sd"] if family == "normal" else ["geometric_mean", "geometric_sd"]


def _keys(
    table: Any, where: str, required: list[str], optional: Iterable[str] = (), hint: str = ""
) -> dict[str, Any]:
    """Refuse unknown keys too: a misspelt one would otherwise change the model in silence."""
    allowed = list(dict.fromkeys([*required, *optional]))
    if not isinstance(table, dict):
        raise ValueError(f"{where} must be a table with {', '.join(required)}{hint}")
    for key in table:
        if key not in allowed:
            raise ValueError(f"{where} has no key {key!r}; it takes {', '.join(allowed)}{hint}")
    for key in required:
        if key not in table:
            raise ValueError(f"{where} lacks {key}")
    return table


def _lines(prior: AnyPrior, prefix: str) -> list[str]:
    lines = ["", f"[{prefix[:-1]}]"] if prefix else []
    if isinstance(prior, StratifiedPrior):
        lines += [f"name = {_quoted(prior.name)}", f"by = {_quoted(prior.by)}"]
        for name, part in prior.strata.items():
            lines += _lines(part, f"{prefix}strata.{_quoted(name)}.")
        return lines

    def section(header: str, names: Iterable[str], values: Iterable[float]) -> list[str]:
        return ["", header, *(f"{k} = {float(v)!r}" for k, v in zip(names, values, strict=True))]

    lines += [f"{key} = {_quoted(getattr(prior, key))}" for key in _TEXT_KEYS]
    if prior.pairs:
        lines += ["pairs = [", *(f"  [{mean!r}, {cv!r}]," for mean, cv in prior.pairs), "]"]
    for part_values in prior.components:
        names = ["weight", *_set_point_keys(prior.family)]
        lines += section(f"[[{prefix}set_point]]", names, part_values)
    spread = prior.within, prior.within_gsd
    lines += section(f"[{prefix}within]", ["geometric_mean", "geometric_sd"], spread)
    for name in ("drift", "outliers", "persistence"):
        if term := getattr(prior, name):
            lines += section(f"[{prefix}{name}]", term._fields, term)
    return lines


def _quoted(text: str) -> str:
    """A JSON string is a TOML string, once DEL is escaped."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
