"""Acting on a report, with a person's approval."""
