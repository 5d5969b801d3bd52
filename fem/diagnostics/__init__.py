"""Tests of a new element, made through the interface that users have."""

from fem.diagnostics.checks import check
from fem.diagnostics.report import Report

__all__ = ["Report", "check"]
