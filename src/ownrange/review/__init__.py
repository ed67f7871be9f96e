"""The review of a screening: its findings, which of them are new, and what experts decided."""

from ownrange.review.decisions import Decision
from ownrange.review.findings import Findings
from ownrange.review.review import Review, Reviewed

__all__ = ["Decision", "Findings", "Review", "Reviewed"]
