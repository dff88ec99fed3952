"""Telling people and other systems: writing messages to the outbox, and sending them."""
