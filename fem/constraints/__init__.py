"""Constraints beyond supports along the axes: linear relations, multipliers, bounds and contact."""
