"""The databases and addresses that the settings allow probes to inspect."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from connectors.core.errors import SourceError
from connectors.core.http.interceptor import HttpRequest, HttpResponse, through_interceptor
from connectors.core.masking import Masker
from connectors.core.telemetry.inspections import DatabaseInspection, Inspection, InspectionResult
from connectors.network.settings import TargetSettings
from connectors.postgres.settings import PostgresSettings
from investigator.analysis.gather.background import in_background
from investigator.domain.manifest import ProbeCapabilities


@dataclass(frozen=True)
class Pending:
    inspection: Inspection
    future: Future[InspectionResult]

    def result(self) -> InspectionResult:
        try:
            return self.future.result()
        except SourceError as error:
            reason = str(error)
        except Exception as error:  # No reply, however strange, may cost the report.
            reason = f"broke ({type(error).__name__})"
        return InspectionResult(inspection=self.inspection, text=self.inspection.check, reason=reason)


class Inspector:
    def __init__(
        self, databases: Mapping[str, PostgresSettings], targets: Mapping[str, TargetSettings], masker: Masker
    ) -> None:
        self._databases, self._targets, self._masker = databases, targets, masker

    @property
    def capabilities(self) -> ProbeCapabilities:
        return ProbeCapabilities(
            databases={name: database.services for name, database in self._databases.items()},
            targets={name: target.checks for name, target in self._targets.items()},
        )

    def start(self, inspections: Sequence[Inspection]) -> dict[Inspection, Pending]:
        """Each ends within its own timeout, or at the investigation's."""
        distinct = list(dict.fromkeys(inspections))
        futures = in_background([partial(self._inspect, inspection) for inspection in distinct])
        return {inspection: Pending(inspection, future) for inspection, future in zip(distinct, futures, strict=True)}

    def _inspect(self, inspection: Inspection) -> InspectionResult:
        if isinstance(inspection, DatabaseInspection):
            return self._of_database(inspection)
        from connectors.network.connector import TargetChecker

        return TargetChecker(self._targets).inspect(inspection)

    def _of_database(self, inspection: DatabaseInspection) -> InspectionResult:
        from connectors.postgres.connector import Postgres
        from connectors.postgres.reasons import is_overloaded

        def send() -> HttpResponse:
            found = Postgres(self._databases[inspection.database], self._masker).inspect(inspection)
            status = 503 if found.reason and is_overloaded(found.reason) else 200
            return HttpResponse(status, found.model_dump_json().encode(), {})

        body = inspection.model_dump_json().encode()
        asked = HttpRequest(f"postgres.{inspection.database}", "SELECT", inspection.check, body)
        return InspectionResult.model_validate_json(through_interceptor(asked, send).body)
