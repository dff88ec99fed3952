"""Which service a series is of, judged from the whole fleet."""

import json
import re

import msgspec
import pytest
from pydantic import TypeAdapter, ValidationError

from connectors.core.parsing.otlp_tables import spans_table
from connectors.core.telemetry import otlp
from connectors.core.telemetry.aliases import Aliases, AliasSettings
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.labels import NamingLabels
from connectors.prometheus.naming import SeriesNaming
from connectors.prometheus.promql import without_threshold
from tests.connectors import world


def services(*rows, **aliases):
    """Each row is `label=value ...`, where a pod is given by its workload."""
    seen = [
        (NamingLabels(), dict(pair.split("=") for pair in re.sub(r"pod=\S+", r"\g<0>-0", row).split())) for row in rows
    ]
    naming = SeriesNaming(seen, Aliases.from_settings(aliases))
    return [str(naming.name(*row).service) for row in seen]


@pytest.mark.parametrize(
    ("rows", "named"),
    [
        (["job=apps app=a", "job=apps app=b"], ["a", "b"]),
        (["job=apps pod=cart", "job=apps pod=pay"], ["cart", "pay"]),
        (["job=a service=metrics", "job=b service=metrics"], ["a", "b"]),
        (["job=kubernetes-pods app=only"], ["only"]),
        (["job=cart pod=cart", "job=cart pod=cart-canary", "pod=cart-canary"], ["cart"] * 3),
        (["job=api service=api-svc", "job=api"], ["api"] * 2),
        (["job=scrape7 service=cart", "job=scrape7"], ["cart"] * 2),
        (["job=web application=storefront", "job=web service=web", "pod=web"], ["web"] * 3),
        (["app=a job=x", "app=a job=y", "app=b job=x", "app=b job=y", "app=c job=x", "app=c job=y"], [*"aabbcc"]),
        (
            ["job=cart pod=cart", "job=proxies pod=cart", "job=proxies pod=pay", "job=pay pod=pay"],
            ["cart"] * 2 + ["pay"] * 2,
        ),
        (["job=x app=a namespace=one", "job=x namespace=two"], ["one/a", "two/x"]),
        (["job=prod/cart", "job=staging/cart", "pod=cart namespace=prod"], ["prod/cart", "staging/cart", "prod/cart"]),
        (["job=ksm pod=ksm namespace=tools exported_pod=cart exported_namespace=shop"], ["shop/cart"]),
        (["job=staging/cart", "job=cart pod=cart namespace=prod"], ["staging/cart", "prod/cart"]),
        (["job=demo/cart", "pod=cart namespace=prod"], ["prod/cart", "prod/cart"]),
        (["app=shop pod=shop-cart", "app=shop pod=shop-pay"], ["shop-cart", "shop-pay"]),
        ([f"job=shop pod=shop-{n}" for n in "abc"], ["shop-a", "shop-b", "shop-c"]),
        (["job=redis pod=redis-master", "job=redis pod=redis-replicas"], ["redis"] * 2),
        (["job=cart app=cart", "job=ledger app=cart"], ["cart", "ledger"]),
        (["job=db-metrics pod=db-main namespace=a", "job=db-peers pod=db-main namespace=a"], ["a/db-main"] * 2),
        (["job=shop/cart service=otel-collector pod=otel-collector namespace=tools"], ["shop/cart"]),
        ([f"job=prod-{n} pod=prod-relay" for n in "abcd"], [f"prod-{n}" for n in "abcd"]),
        (["job=cart k8s_pod_name=one", "job=cart k8s_pod_name=two"], ["cart"] * 2),
        (["job=kubelet"], ["kubelet"]),
    ],
)
def test_the_fleet_decides_which_label_is_the_service(rows, named):
    assert services(*rows) == named
    assert services(*reversed(rows)) == named[::-1]


def test_the_settings_have_the_last_word():
    assert services("job=api service=api-svc", "pod=old", shop=("api", "old")) == ["shop", "shop"]
    assert services("job=api service=api-svc", "job=api", **{"api-svc": ("api",)}) == ["api-svc"] * 2
    assert services("job=api service=api-svc", "job=api", shop=("api-svc",)) == ["shop"] * 2


@pytest.mark.parametrize(
    ("given", "meant"),
    [("co", "checkout"), ("prod/co", "prod/checkout"), ("old/pay", "shop/payment"), ("new/pay", "new/pay"), ("a", "a")],
)
def test_an_alias_may_be_kept_to_a_namespace(given, meant):
    aliases = Aliases.from_settings({"checkout": ("co",), "shop/payment": ("old/pay",)})
    assert str(aliases.meaning(Identity.parse(given))) == meant
    assert Identity.parse(given) in aliases.spellings(Identity.parse(meant))


def test_renamed_spans_keep_their_order_and_get_a_resource_to_match():
    data = msgspec.json.decode(
        json.dumps({"resourceSpans": [*map(world.otlp_span, world.SPANS[:4])]}), type=otlp.TracesData, strict=False
    )
    table = spans_table(data.resource_spans)
    renamed = Aliases.from_settings({"payment": ("pay",)}).table(table)
    assert renamed["service"].to_list() == ["web", "payment"] * 2
    assert [json.loads(resource)["service.name"] for resource in renamed["resource"]] == ["web", "payment"] * 2
    assert renamed.drop("service", "resource").equals(table.drop("service", "resource"))


@pytest.mark.parametrize(
    ("aliases", "cause"),
    [
        ({"a": ["x"], "b": ["x"]}, "x is an alias of b, and is also an alias of a"),
        ({"a": ["b"], "b": ["c"]}, "b is an alias of a, and has aliases of its own"),
        ({"a": [""]}, "expected NAME"),
    ],
)
def test_an_alias_means_one_service(aliases, cause):
    with pytest.raises(ValidationError, match=cause):
        TypeAdapter(AliasSettings).validate_python(aliases)


@pytest.mark.parametrize(
    ("rule", "measured"),
    [
        ("a > 5", "a"),
        ('rate(a{x!="y", z=">"}[5m]) / rate(b[5m]) >= 14.4 * 0.001', 'rate(a{x!="y", z=">"}[5m]) / rate(b[5m])'),
        ("(a / b > 0.1 and c > 1) or d > 2", "a / b"),
        ("(a) / (b) < bool 1e-3", "(a) / (b)"),
        ("0.9 > sum(ok > 0)", "sum(ok > 0)"),
        ("wanted != on (x) ready", "wanted"),
        ("up == 0 UNLESS on () maintenance", "up"),
        ("absent(order_total)", "absent(order_total)"),
        ("a:or:b > 1", "a:or:b"),
        ("# why (or not\nerrors > 1", "errors"),
    ],
)
def test_what_a_rule_measures(rule, measured):
    assert without_threshold(rule) == measured
