"""Changes, as deploy pipelines post them."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends
from pydantic import BaseModel

from connectors.core.telemetry.changes import Change, with_usual_names
from investigator.domain.user_input import validated
from investigator.server.http.bodies import read_object
from investigator.server.service import Service

_MOST_NAMED = 20
# Only the cluster may name something to undo.
_FROM_KUBERNETES = ("rollout", "config_map", "synced_by", "other_namespaces")


class Receipt(BaseModel):
    new: bool
    ignored: list[str] | None = None  # A misspelt field should not lose the deploy, nor pass unnoticed.


def change_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.post("/api/changes", status_code=202, response_model_exclude_none=True)
    def post_change(fields: Annotated[dict[str, Any], Depends(read_object)]) -> Receipt:
        fields = {name: value for name, value in with_usual_names(fields).items() if name not in _FROM_KUBERNETES}
        timed = fields.get("time") not in (None, "")
        change = validated(Change, fields if timed else fields | {"time": datetime.now(UTC)})
        unknown = [name[:60] for name in fields if name not in Change.model_fields]
        new = service.accept_change(change.masked(service.settings.masker), timed)
        return Receipt(new=new, ignored=unknown[:_MOST_NAMED] or None)

    return router
