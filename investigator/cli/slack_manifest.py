"""`investigator slack-manifest`."""

from importlib.resources import files
from pathlib import Path

import yaml

from connectors.core.errors import InputError
from investigator.domain.settings import load_settings


def print_manifest(config: Path | None, over_http: bool) -> None:
    manifest = yaml.safe_load((files("connectors.slack") / "manifest.yaml").read_text(encoding="utf-8"))
    if over_http:
        url = load_settings(config).links.to("webhooks/slack") or ""
        if not url.startswith("https://"):
            raise InputError("--http needs an https:// address that Slack can reach; set INVESTIGATOR_EXTERNAL_URL")
        manifest["settings"]["socket_mode_enabled"] = False
        manifest["settings"]["interactivity"]["request_url"] = url
        manifest["settings"]["event_subscriptions"]["request_url"] = url
        manifest["features"]["slash_commands"][0]["url"] = url
    print(yaml.safe_dump(manifest, sort_keys=False), end="")
