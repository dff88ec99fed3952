"""Random systems with a known fault, from a seed. Never change it to suit the product: it is the yardstick."""
