"""The postmortem draft. It names no person, each figure has its evidence, and the rest is a marked question."""
