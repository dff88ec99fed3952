"""The ways out that keep no state of their own, and the one list of all ways out."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import sqlalchemy as sa

from connectors.pagerduty.notes import PagerDuty
from connectors.pagerduty.settings import PagerDutySettings
from connectors.slack.message import SlackMessage
from connectors.slack.settings import SlackSettings
from connectors.slack.webhook import SlackWebhook
from connectors.webhook import SignedWebhook, WebhookSettings
from investigator.notify.courier import Carrier, NotYet
from investigator.notify.events import Event
from investigator.notify.slack_app import SlackAppCarrier
from investigator.settings import Settings
from investigator.store import incidents, outbox
from investigator.store.database import Database
from investigator.store.outbox import Letter

# PagerDuty's route may have a longer group_wait than ours, and a new alert waits for its group_interval.
_PAGE_MAY_LAG = timedelta(minutes=15)
_PAGERDUTY_SECONDS = 60  # The connector starts no request after that.
_MOST_ALERTS = 500


def carriers(database: Database, settings: Settings) -> Iterator[Carrier]:
    if settings.shadow:
        return
    if settings.slack and settings.slack.webhook_url:
        yield SlackWebhookCarrier(settings.slack)
    if settings.slack and settings.slack.bot_token:
        yield SlackAppCarrier(database, settings)
    if settings.webhook:
        yield WebhookCarrier(settings.webhook)
    if settings.pagerduty:
        yield PagerDutyCarrier(database, settings.pagerduty)


class SlackWebhookCarrier(Carrier):
    name = "slack_webhook"
    pace_seconds = 1.0  # Slack takes about one message a second for a channel.

    def __init__(self, settings: SlackSettings) -> None:
        self._slack, self.lease_seconds = SlackWebhook(settings), 2 * settings.timeout_seconds

    def next_letter(self, connection: sa.Connection, now: datetime) -> Letter | None:
        return outbox.next_letter(connection, outbox.SLACK, now)

    def deliver(self, letter: Letter, now: datetime) -> bool:
        self._slack.send(SlackMessage.model_validate_json(letter.payload))
        return True


class WebhookCarrier(Carrier):
    name = "webhook"
    pace_seconds = 0.05

    def __init__(self, settings: WebhookSettings) -> None:
        self._receiver, self.lease_seconds = SignedWebhook(settings), 3 * settings.timeout_seconds

    def next_letter(self, connection: sa.Connection, now: datetime) -> Letter | None:
        return outbox.next_letter(connection, outbox.WEBHOOK, now)

    def deliver(self, letter: Letter, now: datetime) -> bool:
        self._receiver.send(Event.model_validate_json(letter.payload).id, letter.payload.encode(), now)
        return True


class PagerDutyCarrier(Carrier):
    name = "pagerduty"
    pace_seconds = 3.0  # A search takes dozens of requests, of the 960 in a minute that a key has.

    def __init__(self, database: Database, settings: PagerDutySettings) -> None:
        self._database, self._pagerduty = database, PagerDuty(settings)
        self.lease_seconds = _PAGERDUTY_SECONDS + settings.timeout_seconds

    def next_letter(self, connection: sa.Connection, now: datetime) -> Letter | None:
        return outbox.next_letter(connection, outbox.PAGERDUTY, now)

    def deliver(self, letter: Letter, now: datetime) -> bool:
        with self._database.reading() as connection:
            alerts = incidents.alerts_of(connection, incidents.survivor_of(connection, letter.incident_id or ""))
        if self._pagerduty.add_note(
            [each.labels for each in alerts[:_MOST_ALERTS]], alerts[0].starts_at, letter.payload
        ):
            return True
        reason = "no PagerDuty incident has its alerts"
        if now - letter.created_at < _PAGE_MAY_LAG:
            raise NotYet(reason, "setup", retry_after_seconds=30)
        raise NotYet(reason, "message")  # Most alerts page no one.
