"""The metrics connector, for a server whose fleet is found first."""

from connectors.core.aliases import Aliases
from connectors.prometheus.discovery import Census, Sighting
from connectors.prometheus.fleet import Fleet
from connectors.prometheus.metrics import Metrics
from investigator.gather.conventions import shipped_conventions
from investigator.gather.discover import discover


def convention_named(name):
    return next(each for each in shipped_conventions().metrics if each.name == name)


def metrics_of(prometheus, window):
    return Metrics(prometheus, discover(prometheus, shipped_conventions().metrics, window, Aliases()))


def metrics_of_pay(prometheus):
    """With no discovery, for a server that answers only one query."""
    pay = Sighting("http_server_request_duration_seconds_count", {"job": "pay"}, 1, True)
    return Metrics(prometheus, Fleet([Census(convention_named("opentelemetry-http"), [pay])], Aliases()))
