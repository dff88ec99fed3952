"""Rolling a change back, and fixing code."""
