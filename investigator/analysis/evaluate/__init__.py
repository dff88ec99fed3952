"""Measuring reports against labels."""
