"""The Slack app's messages, on a stand-in that enforces Slack's limits and its rates."""

from datetime import timedelta
from urllib.parse import urlsplit

import pytest

from connectors.core.telemetry.identity import Identity
from investigator.incidents.notify.writer import OutboxWriter
from investigator.infra.db import revisions, schedule
from tests.incidents.intake.bodies import firing, minute, resolved
from tests.support.office import HOSTILE, URL, Office, app_of
from tests.support.slack import FakeSlack
from tests.support.stand_in import Reply

ALERT = firing("Errors", "gateway") | {"annotations": {"runbook_url": "https://wiki.example/errors?a=1&b=2"}}

HELD = 60  # Seconds, for an incident that opens beside another and gets no report.


@pytest.fixture
def office(database):
    return Office(database)


@pytest.fixture
def slack(office):
    with FakeSlack(rate_limited=True, clock=office.clock) as slack:
        office.configure(slack=app_of(slack))
        yield slack


def heading(post):
    return post.blocks[0]["text"]["text"]


def test_one_message_is_posted_at_once_and_edited_until_it_resolves(office, slack, broken_billing):
    incident = office.deliver(ALERT)
    office.send()
    (post,) = slack.posts()
    assert heading(post) == "🔎 Investigating Errors on gateway"
    assert "https://wiki.example/errors?a=1&b=2" in slack.links

    office.look(incident, broken_billing)
    office.send()
    assert heading(post) == "🔴 Root cause: billing (code), 98%"
    assert all(each in post.shown for each in ("billing has a fault in its code", "Do next:", "Runbook:"))
    assert list(post.buttons) == ["Open the page", "Investigate again", "Right", "Not quite", "Wrong"]
    assert post.buttons["Open the page"]["url"] == f"{URL}/incidents/{incident}"
    (details,) = post.replies
    assert all(each in details.shown for each in ("billing → orders → gateway", "E1", "billing/tax.py", "Ruled out"))

    office.deliver(ALERT)  # Alertmanager sends it again, and a further look finds the same.
    office.look(incident, broken_billing)
    office.deliver(resolved(ALERT, end=12))
    office.send()
    assert heading(post) == "✅ Resolved. Root cause: billing (code), 98%"
    assert "after 12 min" in post.shown
    assert post.buttons["Postmortem draft"]["url"] == f"{URL}/incidents/{incident}/postmortem"
    assert (slack.posts(), len(post.versions), len(post.replies), slack.refused) == ([post], 3, 2, [])


def test_an_incident_that_fires_again_keeps_its_message(office, slack, broken_billing):
    office.look(office.deliver(ALERT), broken_billing)
    office.deliver(resolved(ALERT, end=2))
    office.send()
    office.deliver(firing("Errors", "gateway", start=4))
    office.send()
    (post,) = slack.posts()
    assert (heading(post)[0], post.replies[-1].shown) == ("🔴", "It is firing again.")


def test_a_failed_look_says_so(office, slack):
    incident = office.deliver(ALERT)
    with office.database.writing() as connection:
        revisions.add_failed_revision(
            connection, incident, schedule.hand_out(connection, incident, office.now), "out of memory"
        )
        OutboxWriter(connection, office.settings).failed(incident)
    office.send()
    assert "The investigation failed" in heading(slack.posts()[0])
    assert "Investigate again" in slack.posts()[0].buttons


def test_500_alerts_and_a_50_kb_stack_trace_post_and_stay_text(office, slack, hostile_shop):
    assert (
        len((hostile_shop / "traces.jsonl").read_text().partition("Traceback")[2].partition("KeyError: ")[0]) > 50_000
    )
    notes = {"annotations": {"runbook_url": HOSTILE, "summary": HOSTILE * 100}}
    name = HOSTILE + "🔥" * 300
    alerts = [firing(name, f"{HOSTILE}{number}", severity=HOSTILE, path="<&>" * 500) | notes for number in range(499)]
    office.configure(slack=app_of(slack, webhook_url=slack.webhook_url))
    incident = office.deliver(firing(name, "gateway", start=-0.1) | notes, *alerts)
    office.send()
    office.look(incident, hostile_shop)
    office.review(incident, "wrong", by=HOSTILE, service="<!here>", cause=HOSTILE * 20, fix="<&>" * 1000)
    office.again(incident, rule_out="<!channel>")
    office.send(5)
    post, through_the_webhook = slack.posts()
    assert slack.refused == []
    assert "500 alerts" in post.shown
    assert len(post.replies) == 3 and all(each.blocks for each in (post, through_the_webhook, *post.replies))
    for shown in (post.shown, post.replies[0].shown, through_the_webhook.shown):
        assert "<script>x</script> <!channel> @here [link](http://evil.example)" in shown
        assert not set(shown) & set("\x1b\x07\u202e")
    assert "Traceback" in post.replies[0].shown
    assert slack.pings == []
    assert {urlsplit(each).hostname for each in slack.links} == {"investigator.example"}


def test_channels_are_routed_by_label_and_a_lost_one_falls_back(office, slack, caplog):
    for name in ("payments", "staging"):
        slack.add_channel(name)
    slack.add_channel("secret", private=True)
    routes = [
        {"match": {"team": ["pay", "billing"], "env": "prod"}, "channel": "#payments"},
        {"match": {"env": "stag*"}, "channel": "#staging"},
        {"match": {"team": "security"}, "channel": "#secret"},
    ]
    office.configure(slack=app_of(slack, routes=routes))
    for name, labels in {
        "A": {"team": "billing", "env": "prod"},
        "B": {"team": "billing", "env": "staging-2"},
        "C": {"team": "billing"},
        "D": {"team": "security"},
    }.items():
        office.deliver(firing(name, **labels))
    office.send(HELD)
    found = {
        name: [heading(post)[-1] for post in slack.posts(f"#{name}")] for name in ("payments", "staging", "incidents")
    }
    assert found == {"payments": ["A"], "staging": ["B"], "incidents": ["C", "D"]}
    assert "#secret: Slack answered channel_not_found" in caplog.text


def test_a_channel_that_is_wrong_holds_up_no_other_incident(office, slack):
    slack.add_channel("payments")
    office.configure(slack=app_of(slack, channel="#typo", routes=[{"match": {"team": "pay"}, "channel": "#payments"}]))
    office.deliver(*(firing(f"Lost{number}") for number in range(60)))
    office.send(HELD, most=70)
    office.deliver(firing("B", team="pay"))
    office.send(HELD, most=1)
    assert len(slack.posts("#payments")) == 1
    slack.add_channel("typo")
    office.send(120)
    assert len(slack.posts("#typo")) == 60


def test_an_outage_of_days_loses_nothing(office, slack, broken_billing):
    office.configure(slack=app_of(slack, digest={"firing_hours": 24}))
    slack.down = True
    office.look(office.deliver(ALERT), broken_billing)
    office.deliver(resolved(ALERT))
    office.deliver(firing("Other") | {"startsAt": office.now.isoformat()})  # The wait does not make it chronic.
    for _ in range(3):
        office.send(86_400)
    assert len(slack.requests) < 12
    slack.down = False
    office.send(61)
    assert {heading(each)[0]: len(each.replies) for each in slack.posts()} == {"✅": 2, "🔎": 0}


def test_a_storm_keeps_to_slacks_rates_and_a_429_is_waited_out(office, slack):
    slack.scripted = [Reply(429, {"ok": False, "error": "ratelimited"}, {"Retry-After": 30})]
    alerts = [firing(f"Rule{number}") for number in range(60)]
    office.deliver(*alerts)
    office.send(HELD)
    office.send(25)
    assert len(slack.requests) == 1
    office.send(6)
    office.deliver(*map(resolved, alerts))
    office.send()
    assert [heading(each)[0] for each in slack.posts()] == ["✅"] * 60
    assert slack.throttled == 0


@pytest.mark.parametrize("refusal", [{"ok": False, "error": "internal_error"}, "<html>Sign in</html>"])
def test_a_200_that_is_no_success_is_tried_again(office, slack, refusal):
    slack.scripted = [Reply(200, refusal)]
    office.deliver(ALERT)
    office.send()
    office.send(5)
    assert len(slack.posts()) == 1


def test_refused_blocks_fall_back_to_plain_text_and_come_back_with_the_next_edit(office, slack, broken_billing):
    slack.scripted = [Reply(200, {"ok": False, "error": "invalid_blocks"})]
    incident = office.deliver(ALERT)
    office.send()
    (post,) = slack.posts()
    assert not post.blocks and "Errors on gateway" in post.text
    office.look(incident, broken_billing)
    office.send()
    assert "Right" in post.buttons


def test_a_deleted_message_is_posted_again(office, slack, broken_billing):
    incident = office.look(office.deliver(ALERT), broken_billing).id
    office.send()
    slack.delete(slack.posts()[0])
    office.review(incident)
    office.send()
    (post,) = slack.posts()
    assert "billing" in heading(post) and ["E1" in each.shown for each in post.replies] == [True]


def test_reviewing_an_incident_from_before_the_app_posts_nothing(office, slack, broken_billing):
    old = Office(office.database).occur(broken_billing).id
    office.review(old, fix="Added the rate")
    office.again(old)
    office.look(old, broken_billing)
    office.send()
    assert slack.requests == []


def test_a_question_joins_the_open_incident_of_that_service_however_it_is_placed(office, slack):
    alert = firing("Errors", "checkout", namespace="shop", cluster="eu") | {"startsAt": office.now.isoformat()}
    incident = office.deliver(alert)
    asked = [
        office.responses.ask(Identity.parse(each), "ada") for each in ("Checkout", "shop/checkout", "lab/checkout")
    ]
    assert [(each == incident, is_new) for each, is_new in asked] == [(True, False), (True, False), (False, True)]
    office.deliver(alert | {"status": "resolved", "endsAt": office.now.isoformat()})
    assert office.case(incident).status == "closed"


def test_a_merged_incidents_message_points_to_the_other(office, slack):
    kept = office.deliver(firing("Errors", "cart"))
    office.deliver(firing("Slow", "stock"))
    office.send(HELD)
    office.deliver(firing("Errors", "stock"))
    office.send()
    first, second = slack.posts()
    assert "3 alerts" in first.shown
    assert second.shown == f"Slow on stock is part of incident {kept}."


def test_with_no_way_for_a_click_to_arrive_there_are_only_links(office, slack, broken_billing):
    office.configure(slack=app_of(slack, signing_secret=None))
    office.look(office.deliver(ALERT), broken_billing)
    office.send()
    assert list(slack.posts()[0].buttons) == ["Open the page"]


def test_a_template_replaces_the_text_and_escapes_what_it_inserts(office, slack, broken_billing, tmp_path, caplog):
    template = tmp_path / "slack.jinja"
    template.write_text(
        "<!here> *{{ service or 'Looking' }}* {{ labels.team }}{{ labels.absent }} {{ 'Go' | link(url) }}"
    )
    office.configure(slack=app_of(slack, template=template))
    incident = office.deliver(firing("Errors", "gateway", team="<!channel>"))
    office.look(incident, broken_billing)
    office.send()
    (post,) = slack.posts()
    assert post.blocks[2]["text"]["text"] == f"<!here> *billing* &lt;!channel&gt; <{URL}/incidents/{incident}|Go>"
    assert (slack.pings, "Right" in post.buttons) == (["<!here>"], True)

    template.write_text("\n{{ 1 / 0 }}")
    office.review(incident)
    office.send()
    assert "What broke:" in post.shown
    assert "slack.jinja, line 2: the template failed: division by zero" in caplog.text


def flap(office, times, name="Flappy", recording=None, **labels):
    """Hourly, with a message or a hold for each."""
    for number in range(times):
        alert = firing(name, "gateway", start=60 * (number + 1 - times), **labels)
        incident = office.deliver(alert)
        office.send()
        if recording and number == times - 1:
            office.look(incident, recording)
        office.deliver(resolved(alert, end=60 * (number + 1 - times) + 5))
        office.send()


def next_morning(office):
    """Seconds until five past nine in Berlin's winter, or ten in its summer."""
    now = office.now
    return ((now + timedelta(days=1)).replace(hour=8, minute=5) - now).total_seconds()


def test_a_chronic_alert_goes_to_one_digest_a_day(office, slack):
    settings = app_of(slack, digest={"repeats": 3, "at": "9:00", "timezone": "Europe/Berlin"})
    office.configure(slack=settings)
    office.send(next_morning(office))
    flap(office, 7)
    office.send(next_morning(office) - 3 * 3600)
    assert len(slack.posts()) == 3
    office.send(3 * 3600)
    office.configure(slack=settings)  # A restart.
    office.send(60)
    office.send(next_morning(office))
    (digest,) = slack.posts()[3:]
    assert heading(digest) == "Daily digest: 1 chronic alert"
    assert "Flappy on gateway\nResolved, 4 incidents since the last digest. It fired 6 times" in digest.shown


def test_a_held_incident_that_a_person_asks_about_is_posted_with_its_details(office, slack, calm_shop):
    office.configure(slack=app_of(slack, digest={"always": {"alertname": "Err*"}}))
    office.send(next_morning(office))
    incident = office.look(office.deliver(ALERT), calm_shop).id
    office.send()
    assert slack.posts() == []
    office.again(incident)
    office.send()
    assert [each.text for each in slack.posts()[0].replies] == ["ada asked for another look.", "Nothing wrong found"]


def test_a_critical_alert_is_never_chronic(office, slack):
    flap(office, 7, severity="critical")
    assert len(slack.posts()) == 7


def test_a_chronic_alert_is_posted_when_it_has_a_new_cause(office, slack, broken_billing):
    office.send(next_morning(office))
    flap(office, 7, recording=broken_billing)
    assert len(slack.posts()) == 6
    assert "billing" in heading(slack.posts()[-1]) and "E1" in slack.posts()[-1].replies[0].shown


def test_alerts_that_have_always_fired_are_in_each_digest_however_many(office, slack):
    office.configure(slack=app_of(slack, digest={"firing_hours": 24}))
    office.send(next_morning(office) + 3600)
    long_ago = (office.now - timedelta(days=30) - minute(0)).total_seconds() / 60
    office.deliver(*(firing(f"{number} {'<&>' * 100}", start=long_ago) for number in range(70)))
    office.send(HELD)
    for _ in range(2):
        office.send(86_400)
    assert [heading(each) for each in slack.posts()] == ["Daily digest: 70 chronic alerts"] * 2
    assert "And 50 more" in slack.posts()[0].shown and slack.refused == []


def test_what_overrules_a_finding_comes_before_it(office, slack, broken_billing, calm_shop):
    incident = office.look(office.deliver(ALERT), broken_billing).id
    office.review(incident, "wrong", service="stock")
    office.send()
    (post,) = slack.posts()
    assert heading(post) == "❌ Marked wrong. It said: Root cause: billing (code)"
    assert post.shown.index("The fault was in stock") < post.shown.index("What broke") and "Do next" not in post.shown
    office.look(incident, calm_shop)
    office.send()
    assert "An earlier look found a cause that this one does not: billing has a fault" in post.shown


def test_a_question_about_a_name_that_nothing_has_says_so_first(office, slack, broken_billing):
    office.look(office.responses.ask(Identity("biling"), "ada")[0], broken_billing)
    office.send()
    assert heading(slack.posts()[0]) == "⚠️ No telemetry for biling"
