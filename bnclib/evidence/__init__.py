"""Verdicts on the paper's claims, computed from runs."""

from bnclib.evidence.trials import clopper_pearson
from bnclib.evidence.verdicts import audit

__all__ = ["audit", "clopper_pearson"]
