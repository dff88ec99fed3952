from typing import Literal

from connectors.core.http.settings import HttpSettings


class JaegerSettings(HttpSettings, frozen=True):
    api: Literal["auto", "legacy", "v3"] = "auto"
