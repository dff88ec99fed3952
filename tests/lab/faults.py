"""The faults that the lab can switch on, and the answer that an investigation should give for each.

To add one, put the behaviour in the shop behind a flag (or act on a process, in switches.py), add a row, and record it.
Nothing that reaches the telemetry may give it away: not a log line, a span, a route, or a name in a stack trace.
"""

from dataclasses import dataclass

from tests.lab.layout import CLUSTER, PLAIN, REPLICATED, WITH_HISTORY, Layout
from tests.lab.shop.flags import Flag
from tests.lab.shop.orders import NEXT_PAYMENT_VERSION, PAYMENT_VERSION
from tests.lab.switches import (
    Switch,
    database_connections_cut,
    flag,
    frozen,
    history_index_dropped,
    killed,
    memory_limit,
    reconciling,
    restarted_afterwards,
    rolled_out,
    setting,
    starved,
    together,
)


@dataclass(frozen=True)
class Expected:
    service: str
    kind: str
    instance: str | None = None
    mentions: tuple[str, ...] = ()
    """Texts that the first line of the report must hold."""
    other_names: tuple[str, ...] = ()
    """What the telemetry may fairly call the service besides. One that merely suffers is not among them."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.service, *self.other_names


@dataclass(frozen=True)
class Fault:
    description: str
    expected: tuple[Expected, ...]
    switch: Switch
    layout: Layout = CLUSTER
    alert_within_seconds: float = 60
    verdicts: tuple[str, ...] = ("root_cause",)
    rollback_to: str | None = None
    """The version that the report should suggest going back to."""


def lock_fault(payment_type: str) -> Fault:
    """For any of PAYMENT_TYPES, in any layout."""
    mentions = ("payment_transactions", "SET reconciled_at", payment_type)
    return Fault(
        description=f"now and then a {payment_type} payment runs a slow UPDATE that locks payment_transactions",
        expected=(Expected("payment", "database", mentions=mentions),),
        switch=reconciling(payment_type),
    )


FAULTS = {
    "exception": Fault(
        description="payment raises an exception for guests, who make three purchases in four",
        expected=(Expected("payment", "code"),),
        switch=flag(Flag.LOYALTY_POINTS),
        layout=PLAIN,
    ),
    "busy-loop": Fault(
        description="inventory burns up to 0.7 of a core while its requests wait",
        expected=(Expected("inventory", "cpu"),),
        switch=flag(Flag.DEMAND_FORECAST),
        layout=PLAIN,
    ),
    "delay": Fault(
        description="the proxy in front of checkout delays traffic by 200 ms each way",
        expected=(Expected("checkout", "network"),),
        switch=flag(Flag.LONG_ROUTE),
        layout=PLAIN,
    ),
    "kill": Fault(
        description="payment is killed with SIGKILL, and stays down",
        expected=(Expected("payment", "crash"),),
        switch=killed("payment-0"),
        layout=PLAIN,
    ),
}
"""These run live, in the tests and in the benchmark, one after another in the same shop."""

RECORDED_FAULTS = {
    "bad-instance": Fault(
        description="one of inventory's three replicas raises an exception on every request",
        expected=(Expected("inventory", "code", instance="inventory-1"),),
        switch=flag(Flag.SHELF_LOCATIONS, replica=1),
        layout=REPLICATED,
    ),
    "starved-node": Fault(
        description="inventory and payment share a node, and each gets to run for 0.1 s in every 0.7 s",
        expected=(Expected("worker-2", "node"),),
        switch=starved("worker-2", in_turn=True),
    ),
    "paused-node": Fault(
        description="the same node stops whole for 0.6 s in every 0.7 s, so inventory takes nearly all of the delay",
        expected=(Expected("worker-2", "node"),),
        switch=starved("worker-2", in_turn=False),
        verdicts=("root_cause", "inconclusive"),
    ),
    "frozen": Fault(
        description="inventory is frozen with SIGSTOP, and its callers time out",
        expected=(Expected("inventory", "crash"),),
        switch=frozen("inventory-0"),
    ),
    "leak": Fault(
        description="checkout keeps 0.5 MiB for each order, and reaches its memory limit in about two minutes",
        expected=(Expected("checkout", "memory"),),
        switch=together(memory_limit("checkout-0", spare_bytes=340 << 20), flag(Flag.RECEIPTS)),
        alert_within_seconds=200,
    ),
    "retry-storm": Fault(
        description="payment loses its database connections, and checkout tries each charge four times",
        expected=(Expected("payment", "database"),),
        switch=database_connections_cut("payment"),
        layout=CLUSTER.with_flags(Flag.PAYMENT_RETRIES),
    ),
    "repeated-calls": Fault(
        description="checkout starts to read the stock six times for each order, which overloads inventory",
        expected=(Expected("checkout", "traffic"),),
        switch=flag(Flag.STOCK_CONFIRMATION),
        layout=CLUSTER.with_flags(Flag.LIVE_PRICING),
    ),
    "surge": Fault(
        description="five times the usual customers come, which is more than inventory can serve",
        expected=(Expected("gateway", "traffic"),),
        switch=flag(Flag.FLASH_SALE),
        layout=CLUSTER.with_flags(Flag.LIVE_PRICING),
    ),
    "rate-limit": Fault(
        description="checkout's limit drops to one order a second, and it answers the rest with 429",
        expected=(Expected("checkout", "config"),),
        switch=flag(Flag.LOW_ORDER_LIMIT),
    ),
    "forbidden": Fault(
        description="payment no longer accepts checkout's key, and answers 403",
        expected=(Expected("payment", "config"),),
        switch=flag(Flag.ROTATED_KEYS),
    ),
    "two-faults": Fault(
        description="inventory raises an exception for product pages, while the network to checkout is slow",
        expected=(Expected("inventory", "code"), Expected("checkout", "network")),
        switch=together(flag(Flag.DELIVERY_ESTIMATES), flag(Flag.LONG_ROUTE)),
    ),
    "skipped-step": Fault(
        description="inventory skips the reservation and answers 201 without a price, on which checkout fails",
        expected=(Expected("inventory", "code"),),
        switch=flag(Flag.DEFERRED_RESERVATIONS),
    ),
    "lock": lock_fault("gift_card"),
    "pool": Fault(
        description="payment leaves a transaction open for each member, until its pool has no connection left",
        expected=(Expected("payment", "database", mentions=("pool",)),),
        switch=together(restarted_afterwards("payment-0"), flag(Flag.DUPLICATE_CHECK)),
    ),
    "dropped-index": Fault(
        description="an index is dropped, so inventory scans all of stock_movements for each product page",
        expected=(Expected("inventory", "database", mentions=("stock_movements", "index")),),
        switch=history_index_dropped,
        layout=WITH_HISTORY,
    ),
    "bad-setting": Fault(
        description="a number in checkout's settings file is changed to something that it cannot read",
        expected=(Expected("checkout", "config", mentions=("max_order_quantity",)),),
        switch=setting("max_order_quantity", "1,000"),
    ),
    "slow-provider": Fault(
        description="the outside payment provider takes 0.6 s to answer",
        expected=(Expected("payment-provider", "dependency"),),
        switch=flag(Flag.SLOW_PROVIDER),
    ),
    "bad-deploy": Fault(
        description=f"payment {NEXT_PAYMENT_VERSION} is rolled out, and raises an exception for guests",
        expected=(Expected("payment", "code"),),
        switch=rolled_out("payment-0", NEXT_PAYMENT_VERSION, back_to=PAYMENT_VERSION),
        rollback_to=PAYMENT_VERSION,
    ),
}
"""The tests only replay these, since each takes a minute or more and a shop of its own."""
