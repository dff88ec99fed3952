"""What a file is for, by its path."""

import re

_TEST = re.compile(
    r"(^|/)(tests?|__tests__|specs?|testdata|__snapshots__|__mocks__|[\w.]+\.Tests?)/"
    r"|(^|/)(tests?|test[_-][^/]*|[^/]*[._-](tests?|spec)|[^/]*[a-z0-9](Tests?|IT))\.\w+$|\.(snap|bats)$"
)


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))
