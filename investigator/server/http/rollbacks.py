"""The rollbacks API."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from investigator.domain.rollback import Choice, Decision, DecisionResult, Rollback, Rollbacks
from investigator.domain.user_input import validated
from investigator.infra.db import incidents, rollbacks
from investigator.server.http.incidents import Fields, Id, or_404
from investigator.server.service import Service

DECISION_STATUS = {"accepted": 202, "repeated": 200, "refused": 409}


def rollback_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/api")
    database = service.database

    @router.get("/rollbacks")
    def latest(limit: Annotated[int, Query(ge=1, le=500)] = 50) -> Rollbacks:
        return Rollbacks(rollbacks=database.read(rollbacks.latest_rollbacks, limit))

    @router.get("/incidents/{incident_id}/rollbacks")
    def of_incident(incident_id: Id) -> Rollbacks:
        with database.reading() as connection:
            or_404(incidents.get_incident(connection, incident_id), "incident")
            return Rollbacks(rollbacks=rollbacks.rollbacks_of(connection, incident_id))

    @router.get("/rollbacks/{rollback_id}")
    def get_rollback(rollback_id: Id) -> Rollback:
        return or_404(database.read(rollbacks.get_rollback, rollback_id), "rollback")

    @router.post("/rollbacks/{rollback_id}/{choice}")
    def decide(rollback_id: Id, choice: Choice, fields: Fields, response: Response) -> DecisionResult:
        answer = or_404(service.rollback_queue.decide(rollback_id, choice, validated(Decision, fields)), "rollback")
        response.status_code = DECISION_STATUS[answer.outcome]
        return answer

    return router
