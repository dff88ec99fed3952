import yaml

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
    assert (urls, over_http["settings"]["socket_mode_enabled"]) == ({"https://ops.example/ii/webhooks/slack"}, False)
    assert "INVESTIGATOR_EXTERNAL_URL" in run_cli("slack-manifest", "--http").stderr
