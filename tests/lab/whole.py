"""A lab with all of its servers, for the scripts that run it outside pytest."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tests.lab.base import BaseLab
from tests.servers import run_jaeger, run_opensearch, run_postgres

AnyLab = TypeVar("AnyLab", bound=BaseLab)


@contextmanager
def whole_lab(kind: Callable[..., AnyLab], port: int, **options: object) -> Iterator[AnyLab]:
    """A lab that sends its alerts to a service on this port."""
    webhook_url = f"http://127.0.0.1:{port}/webhooks/alertmanager"
    with (
        run_opensearch() as opensearch,
        run_jaeger() as jaeger,
        run_postgres() as postgres,
        kind(webhook_url=webhook_url, opensearch=opensearch, jaeger=jaeger, postgres=postgres, **options) as lab,
    ):
        yield lab
