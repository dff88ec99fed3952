"""Which service an address or a backend's name stands for."""

import pytest

from connectors.core.telemetry.aliases import Aliases
from connectors.core.telemetry.identity import Identity
from connectors.prometheus.callees import CalleeNaming

KNOWN = ["shop/ledger", "test/ledger", "shop/cart-service", "shop/shard-1", "api", "shop/books"]
NAMING = CalleeNaming(
    list(map(Identity.parse, KNOWN)),
    Aliases.from_settings({"books": ("be_money",)}),
    {"accounts.shop.svc.cluster.local": [Identity("books", "shop")]},
)


@pytest.mark.parametrize(
    ("address", "meant"),
    [
        ("ledger", "shop/ledger"),
        ("ledger:8080", "shop/ledger"),
        ("ledger.test", "test/ledger"),
        ("ledger.test.svc.cluster.local:80", "test/ledger"),
        ("ledger.service.consul", "shop/ledger"),
        ("http://ledger:8080/health", "shop/ledger"),
        ("dns:///ledger:50051", "shop/ledger"),
        ("acme.v1.LedgerService", "shop/ledger"),
        ("be_ledger", "shop/ledger"),
        ("cart_backend", "shop/cart-service"),
        ("test-ledger-80@kubernetes", "test/ledger"),
        ("test_ledger_8080", "test/ledger"),
        ("ledger-myproject@docker", "shop/ledger"),
        ("httproute/test/ledger/rule/0", "test/ledger"),
        ("outbound|80||ledger.test.svc.cluster.local", "test/ledger"),
        ("accounts.shop.svc.cluster.local", "shop/books"),
        ("be_money", "shop/books"),
        ("shard-2", "shard-2"),
        ("api.cards.example", "api.cards.example"),
        ("api.internal", "api"),
        ("api.partner.internal", "api.partner.internal"),
        ("ledger.test.internal", "test/ledger"),
        ("ledger.bank.internal", "ledger.bank.internal"),
        ("api.com", "api.com"),
        ("https://user:secret@api.cards.example/pay", "api.cards.example"),
        ("vault.safe.svc", "safe/vault"),
        *((nameless, "None") for nameless in ("10.0.0.7:80", "localhost:80", "[::1]:80", "unknown", "api@internal")),
    ],
)
def test_an_address_means_a_known_service_or_else_itself(address, meant):
    assert str(NAMING.service(address, Identity("", "shop"))) == meant
