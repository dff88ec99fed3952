"""The stock lab as a test sees it."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from tests.lab.base import BaseLab
from tests.lab.stock.deployment import CONFIG, StockShop, deploy_stock_shop
from tests.support.service import RunningService, run_cli

RECORDINGS = Path(__file__).with_name("recordings")

# Half as long again as the latency rule allows.
_SCAN_SECONDS = 0.15


@dataclass(kw_only=True)
class StockLab(BaseLab):
    rules = CONFIG / "rules.yml"

    stock_history: bool = False
    """The catalog reads a large table, which takes several seconds to fill."""

    @property
    def environment(self) -> dict[str, str]:
        """The stores' addresses, which `init` does not ask for."""
        return {
            "INVESTIGATOR_POSTGRES__SHOP__URL": self.observer_url,
            "INVESTIGATOR_REDIS__SHOP__URL": self._shop.redis_url,
        }

    def write_settings(self, folder: Path) -> Path:
        file = folder / "investigator.yaml"
        sources = ("--prometheus", self.prometheus_url, "--jaeger", self.jaeger.url)
        result = run_cli("init", *sources, "--elasticsearch", self.opensearch.url, "--config", file)
        if result.returncode:
            raise RuntimeError(f"init failed: {result.stderr}")
        return file

    def service(self, folder: Path, settings: Path) -> RunningService:
        """It gets what `init` wrote and the stores' addresses, and nothing else."""
        return RunningService(folder, "--config", settings, **self.environment)

    def _deploy(self) -> AbstractContextManager[StockShop]:
        return deploy_stock_shop(
            postgres=self.postgres,
            database_url=self.database_url,
            scan_seconds=_SCAN_SECONDS * self.stock_history,
            zipkin_url=self.jaeger.zipkin_url,
            opensearch_url=self.opensearch.url,
            log_index=self.log_index,
            seed=self.seed,
        )
