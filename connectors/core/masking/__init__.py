"""Masking of secrets and personal data. A mask is a stable token, so masked values still compare."""

from connectors.core.masking.masker import SHORTEST_CARD, Masker, is_masked

__all__ = ["SHORTEST_CARD", "Masker", "is_masked"]
