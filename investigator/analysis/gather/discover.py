"""What Prometheus holds, and which of its services an alert is about."""

import time
from collections.abc import Sequence
from functools import partial

from connectors.core.errors import SourceError
from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.labels import NamingLabels
from connectors.core.telemetry.queries import Window
from connectors.prometheus.client import Prometheus
from connectors.prometheus.conventions import MetricConvention
from connectors.prometheus.discovery import DiscoveredMetrics, discover_metrics, labels_of_instance
from connectors.prometheus.fleet import Fleet
from investigator.analysis.gather.background import DEADLINE_FACTOR, briefly, in_background
from investigator.domain.alert import ALERT_LABELS, Alert
from investigator.domain.problem import AlertRule
from investigator.domain.subject import Subject

_MAX_ADDRESSES = 5  # Each is a query, and a storm has hundreds.


def discover(
    prometheus: Prometheus, conventions: Sequence[MetricConvention], window: Window, aliases: Aliases
) -> Fleet:
    """A convention that cannot be asked for costs only itself. Raises SourceError if none can."""
    down: list[SourceError] = []

    def ask(convention: MetricConvention) -> DiscoveredMetrics:
        if down:
            raise down[0]
        try:
            return discover_metrics(prometheus, convention, window)
        except SourceError as error:
            down.extend([error] * error.down)
            raise

    timeout = prometheus.settings.timeout_seconds
    deadline = time.monotonic() + timeout * DEADLINE_FACTOR
    discovered, errors = [], {}
    futures = in_background([partial(ask, convention) for convention in conventions])
    for convention, future in zip(conventions, futures, strict=True):
        try:
            discovered.append(future.result(max(0, deadline - time.monotonic())))
        except TimeoutError:
            down.append(SourceError.timed_out(timeout))
            errors[convention.name] = down[0]
        except SourceError as error:
            errors[convention.name] = error
    if errors and not any(result.metrics for result in discovered) and (down or not discovered):
        raise next(iter(errors.values()))
    problem = next((f"the convention {name} could not be read: {error}" for name, error in errors.items()), None)
    return Fleet(discovered, aliases, problem)


def subjects_of(
    alerts: Sequence[Alert], rule: AlertRule | None, fleet: Fleet, prometheus: Prometheus | None, window: Window
) -> list[Subject]:
    """`rule` is the first alert's."""
    about = [alert.about(rule.expression if rule and alert.name == alerts[0].name else None) for alert in alerts]
    plain = [alert for alert, subject in zip(alerts, about, strict=True) if subject.is_as_labelled]
    services = iter(_services_of(plain, fleet, prometheus, window))
    return [subject.known_as(next(services)) if subject.is_as_labelled else subject for subject in about]


def _services_of(
    alerts: Sequence[Alert], fleet: Fleet, prometheus: Prometheus | None, window: Window
) -> list[Identity | None]:
    """An alert has whichever labels its rule kept. Any of them may be the one that the fleet knows."""
    known = [(alert, _known(alert, fleet)) for alert in alerts]
    addresses = dict.fromkeys(alert.labels.get("instance", "") for alert, subject in known if subject is None)
    owners = {}
    for address in list(filter(None, addresses))[:_MAX_ADDRESSES]:
        targets = (prometheus and briefly(partial(labels_of_instance, prometheus, address, window))) or []
        services = {fleet.service_of(NamingLabels(), labels) for labels in targets}
        owners[address] = services.pop() if len(services) == 1 else None
    return [subject or _unknown(alert, fleet, owners.get(alert.labels.get("instance", ""))) for alert, subject in known]


def _known(alert: Alert, fleet: Fleet) -> Identity | None:
    services = _named(alert, fleet)
    # A name that a rule gave on purpose stands, though only traces or logs may know it.
    if services and (alert.labels.get("service") == services[0].name and "instance" not in alert.labels):
        return services[0]
    return next(filter(fleet.knows, services), None)


def _unknown(alert: Alert, fleet: Fleet, owner: Identity | None) -> Identity | None:
    named = [*_named(alert, fleet), owner, alert.subject and fleet.aliases.meaning(alert.subject)]
    return next(filter(None, named), None)


def _named(alert: Alert, fleet: Fleet) -> list[Identity]:
    names = fleet.naming.specific(ALERT_LABELS.names(fleet.naming.own(ALERT_LABELS, alert.own_labels)))
    return [fleet.aliases.meaning(name.service) for name in names]
