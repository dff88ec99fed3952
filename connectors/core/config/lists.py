"""Where a list is expected, people often write its one item alone."""

from pydantic import BeforeValidator

OR_ONE_ITEM = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
