"""The families, by name. `auto` prefers them in this order."""

from ownrange.models.family import Family
from ownrange.models.normal import Normal
from ownrange.models.normal_cv import NormalCV

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        Normal("lognormal", positive=True, logs=True),
        Normal("normal"),
        NormalCV("normal-cv", positive=True),
    )
}
PAPERS = FAMILIES["normal-cv"]  # the only one that the paper's own estimators fit
