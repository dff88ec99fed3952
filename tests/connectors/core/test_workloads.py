import polars as pl
import pytest

from connectors.core.telemetry.workloads import POD_SUFFIX, workload_of

PODS = {
    "cart-7d9f8b6c5d-x2k4p": "cart",
    "cart-v2-58c4d6f9b-qzr7w": "cart-v2",
    "node-exporter-x2k4p": "node-exporter",
    "postgres-0": "postgres",
    "shard-1-12": "shard-1",
    "backup-29541360-x2k4p": "backup",
    "cart": "cart",
    "redis-cache": "redis-cache",
    "payment-service-proxy": "payment-service-proxy",
    "支付-0": "支付",
    "-0": "-0",
    "": "",
}


@pytest.mark.parametrize(("pod", "workload"), PODS.items())
def test_only_the_generated_part_of_a_name_is_dropped(pod, workload):
    assert workload_of(pod) == workload


def test_an_engine_that_does_not_backtrack_agrees():
    assert pl.Series(PODS.keys()).str.replace(f"^(.+?){POD_SUFFIX}$", "$1").to_list() == list(PODS.values())
