"""Telling people and other systems: what goes into the outbox, and how each kind of letter leaves it."""
