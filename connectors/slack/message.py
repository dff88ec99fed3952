"""A message, and what both ways of sending one have in common."""

import logging
import re
from typing import Any

from pydantic import BaseModel

Block = dict[str, Any]  # Block Kit's JSON.

# The SDK logs URLs and messages, which may hold secrets, when a request fails.
SILENT = logging.getLogger(f"{__name__}.sdk")
SILENT.disabled = True
# Slack answers with a bare code. Any other reply is a proxy's page, which may quote the URL.
ERROR_CODE = re.compile(r"[a-z_]{1,60}")
# Else Slack would make a link of a URL in a log line, and fetch it for a preview.
AS_WRITTEN: Block = {"parse": "none", "unfurl_links": False, "unfurl_media": False}


class SlackMessage(BaseModel, frozen=True):
    text: str  # Shown in notifications, and sent alone if Slack refuses the blocks.
    blocks: list[Block]
