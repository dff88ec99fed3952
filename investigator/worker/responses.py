"""What people do about an incident, whether on its page, in Slack or through the API."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from connectors.core.identity import Identity
from investigator.domain.alert import Delivery, question_about
from investigator.domain.case import Request
from investigator.domain.feedback import Feedback, Review
from investigator.domain.guidance import is_meant
from investigator.domain.typed import Again
from investigator.intake.linking import JOIN_WITHIN, keyed, link
from investigator.memory import reviews
from investigator.notify.notices import Notices
from investigator.settings import Settings
from investigator.store import agenda, incidents, links, looks, outbox, threads
from investigator.store.database import Database


@dataclass(frozen=True)
class Responses:
    """What is said of a merged incident goes to the one that took its alerts."""

    database: Database
    settings: Settings
    wake: Callable[[], None]

    def review(self, incident_id: str, feedback: Feedback, seen: int | None = None) -> Review | None:
        """None if there is no such incident. Raises BadField."""
        with self.database.writing() as connection:
            if (incident := incidents.get_summary(connection, incident_id)) is None:
                return None
            if incident.merged_into:
                incident_id, feedback = incident.merged_into, feedback.model_copy(update={"revision": None})
            review = reviews.record(connection, incident_id, feedback, self.settings.masker, datetime.now(UTC), seen)
            Notices(connection, self.settings).reviewed(review)
        self.wake()
        return review

    def look_again(self, incident_id: str, again: Again) -> Request | None:
        """None if there is no such incident."""
        with self.database.writing() as connection:
            if (incident := incidents.get_summary(connection, incident_id)) is None:
                return None
            incident_id = incident.merged_into or incident_id
            request = Request(time=datetime.now(UTC), by=again.by, hints=again.hints)
            looks.add_request(connection, incident_id, request)
            agenda.hurry(connection, incident_id, request.time)
            Notices(connection, self.settings).asked_again(incident_id, request)
        self.wake()
        return request

    def ask(self, service: Identity, by: str, channel: str | None = None) -> tuple[str, bool]:
        """The incident's id, and whether it is new. A question joins an open incident about the same service."""
        now, key = datetime.now(UTC), secrets.token_hex(8)
        with self.database.reading() as connection:
            subjects = {each.subject for each in links.recently_firing(connection, now - JOIN_WITHIN)}
        meant = [each for each in subjects if each and is_meant(service, each)]
        service = meant[0] if len(meant) == 1 else service
        # No one will resolve it, so it is over from the start.
        over = {"status": "resolved", "ends_at": now, "fingerprint": key, "annotations": {"asked_by": by}}
        question = question_about(service, now.replace(microsecond=0)).model_copy(update=over)
        with self.database.writing() as connection:
            linked = link(
                connection, keyed(Delivery(group_key=key, alerts=[question.masked(self.settings.masker)])), now
            )
            (incident_id,) = linked.incidents
            if channel and linked.opened:
                threads.save(connection, threads.Thread(incident_id, channel))
            agenda.hurry(connection, incident_id, now)
            Notices(connection, self.settings, now).alerts_changed(replace(linked, closed=[]))
            outbox.release(connection, incident_id, now)  # The person who asked is watching the channel.
        self.wake()
        return incident_id, bool(linked.opened)
