"""Sending the outbox to Slack. An outage delays messages and loses none for a day."""

import logging
import threading
import time
from datetime import UTC, datetime, timedelta

from connectors.slack import NotDelivered, SlackMessage, SlackSettings, SlackWebhook
from investigator.domain import wording
from investigator.store import outbox
from investigator.store.database import Database

_log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0  # Also Slack's pace: about one message a second for a channel.
_MAX_BACKOFF_SECONDS = 60
_MAX_RETRY_AFTER_SECONDS = 3600
_GIVE_UP_AFTER = timedelta(days=1)


class Courier:
    def __init__(self, database: Database, settings: SlackSettings) -> None:
        self._database = database
        self._slack = SlackWebhook(settings)
        self._lease = timedelta(seconds=2 * settings.timeout_seconds + 5)
        self._wake = threading.Event()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="courier", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        """Waits for a send under way, so that it is not repeated at the next start."""
        self._stop.set()
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(self._lease.total_seconds())

    def send_next(self, now: datetime) -> bool:
        """Whether there was a letter to try."""
        with self._database.reading() as connection:
            letter = outbox.next_letter(connection, outbox.SLACK, now)
        if letter is None:
            return False
        with self._database.writing() as connection:
            if not outbox.claim(connection, letter, now + self._lease):
                return False
        began = time.monotonic()
        try:
            self._slack.send(SlackMessage.model_validate_json(letter.payload))
        except NotDelivered as error:
            wait = max(
                min(error.retry_after_seconds, _MAX_RETRY_AFTER_SECONDS), min(2**letter.attempts, _MAX_BACKOFF_SECONDS)
            )
            # A letter that can never be sent must not hold up those behind it.
            hopeless = error.final or now - letter.created_at >= _GIVE_UP_AFTER
            retry_at = None if hopeless else now + timedelta(seconds=time.monotonic() - began + wait)
            _log.warning(
                "Incident %s: %s. %s", letter.incident_id, error, f"Next try in {wait:g} s" if retry_at else "Giving up"
            )
            with self._database.writing() as connection:
                outbox.mark_failed(connection, letter, str(error), retry_at)
        else:
            with self._database.writing() as connection:
                outbox.mark_sent(connection, letter, now)
        return True

    def _run(self) -> None:
        while not self._stop.is_set():
            self._wake.clear()
            try:
                tried = self.send_next(datetime.now(UTC))
            except Exception:  # The database may be back in a moment.
                _log.exception("The outbox could not be read")
                tried = True
            (self._stop if tried else self._wake).wait(_POLL_SECONDS)


def drop_unsent(database: Database) -> None:
    """For shadow mode. Kept, they would all go out, long stale, on the day that it is turned off."""
    dropped = 0
    with database.writing() as connection:
        while letter := outbox.next_letter(connection, outbox.SLACK, datetime.max.replace(tzinfo=UTC)):
            outbox.mark_failed(connection, letter, "dropped in shadow mode", retry_at=None)
            dropped += 1
    if dropped:
        _log.warning("Shadow mode dropped %s to Slack", wording.counted(dropped, "unsent message"))
