import json

import yaml

from tests.servers.network import free_port
from tests.support.service import run_cli
from tests.support.slack import FakeSlack


def test_the_manifest_asks_for_the_scopes_that_the_tests_run_with_and_fits_either_way_in():
    over_a_socket = yaml.safe_load(run_cli("slack-manifest").stdout)
    with FakeSlack() as slack:
        assert over_a_socket["oauth_config"]["scopes"]["bot"] == slack.scopes
    assert over_a_socket["settings"]["socket_mode_enabled"] is True

    over_http = yaml.safe_load(
        run_cli("slack-manifest", "--http", INVESTIGATOR_EXTERNAL_URL="https://ops.example/ii/").stdout
    )
    urls = {over_http["settings"]["interactivity"]["request_url"], over_http["features"]["slash_commands"][0]["url"]}
    urls.add(over_http["settings"]["event_subscriptions"]["request_url"])
    assert (urls, over_http["settings"]["socket_mode_enabled"]) == ({"https://ops.example/ii/webhooks/slack"}, False)
    assert "INVESTIGATOR_EXTERNAL_URL" in run_cli("slack-manifest", "--http").stderr


def test_the_doctor_checks_the_bot_token_and_posts_nothing():
    with FakeSlack() as slack:
        settings = {"API_URL": slack.api_url, "CHANNEL": "#incidents"}
        settings = {f"INVESTIGATOR_SLACK__{name}": value for name, value in settings.items()}
        settings |= {"INVESTIGATOR_LOKI__URL": f"http://127.0.0.1:{free_port()}", "INVESTIGATOR_LOKI__RETRIES": 0}
        good, bad = (
            json.loads(run_cli("doctor", "--json", INVESTIGATOR_SLACK__BOT_TOKEN=token, **settings).stdout)["sources"][
                -1
            ]
            for token in (slack.bot_token, "xoxb-revoked")
        )
    assert (good["name"], good["ok"], bad["ok"], bad["detail"], slack.posts()) == (
        "slack",
        True,
        False,
        "Slack answered invalid_auth",
        [],
    )
