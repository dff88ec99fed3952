from typing import Literal

from connectors.core.http.settings import HttpSettings


class JaegerSettings(HttpSettings, frozen=True):
    api: Literal["auto", "legacy", "v3"] = "auto"
    """`legacy`, `v3` or `auto`. `auto` prefers the legacy API, since v3 cannot search for errors before Jaeger 2.19."""
