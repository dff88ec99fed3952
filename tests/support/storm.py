"""A made-up storm: `ledger` fails under twenty services. Behind the same gateway, `search` has a fault of its own."""

from itertools import product

from tests.support import dialects
from tests.support.dialects import Service

DIALECT = dialects.together(dialects.http(*dialects.STABLE, "summary"), dialects.calls_only)
FRONT = [f"front{number}" for number in range(5)]
BACK = [f"back{number}" for number in range(14)]
VICTIMS = ["gateway", *FRONT, *BACK]
RULES = [f"{kind}{number}" for kind in ("HighErrorRate", "SlowRequests") for number in range(5)]


def fleet(ledger=True, search=True, ledger_is_seen=True):
    failing = {"failing": 0.3, "added": 0.6}
    hurt = failing if ledger else {}
    return [
        Service("gateway", pods=1, **failing),
        *(Service(name, callers=("gateway",), pods=1, **hurt) for name in FRONT),
        *(Service(name, callers=(FRONT[n % 5],), pods=1, **hurt) for n, name in enumerate(BACK)),
        *[Service("ledger", callers=tuple(BACK), pods=14, which=(0,), **hurt)] * ledger_is_seen,
        Service("search", callers=("gateway",), pods=1, failing=0.5 * search),
        Service("images", callers=("gateway",), pods=1),
    ]


def alerts(start, services=VICTIMS, rules=RULES):
    labels = ({"alertname": rule, "service": name, "namespace": "shop"} for name, rule in product(services, rules))
    return [{"status": "firing", "labels": label, "startsAt": start.isoformat()} for label in labels]


def grouped(alerts, by):
    """Alertmanager's groups, by their keys."""
    groups = {}
    for alert in alerts:
        groups.setdefault(repr([alert["labels"][name] for name in by]), []).append(alert)
    return groups
