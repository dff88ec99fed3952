"""Legends that split a panel by something other than services, such as by method or by status."""

import re
from collections.abc import Collection

from connectors.core.config.spelling import folded

_NEVER = re.compile(
    r"(https?|status|code|statuscode)?[1-5](\d\d|xx)s?|get|put|patch|delete|head|options"
    r"|ok|cancell?ed|unknown|invalidargument|deadlineexceeded|notfound|alreadyexists|permissiondenied|aborted|outofrange"
    r"|resourceexhausted|failedprecondition|unimplemented|unavailable|dataloss|unauthenticated|statuscode(ok|error|unset)"
    r"|succe(ss|ssful|eded)|fail(ed|ures?)?|(client|server)errors?|timeouts?|true|false|warn(ing)?|fatal|critical"
    r"|idle|iowait|softirq|used|free|hits?|miss(es)?|rx|tx|inbound|outbound|median|average"
)
# Services have such names too.
_MAYBE = re.compile(
    r"post|connect|trace|internal|errors?|info|debug|user|system|nice|irq|steal|reads?|writes?|in|out|receive|transmit"
    r"|sent|received|active|pending|limits?|requests?|usage|total|other|redirection|select|insert|update"
)


def splitting(legends: Collection[str]) -> set[str]:
    """A word that could name a service does so, unless every other legend of its panel is such a word too."""
    sure = {legend for legend in legends if _NEVER.fullmatch(folded(legend)) or legend == "POST"}
    maybe = {legend for legend in legends if _MAYBE.fullmatch(folded(legend))}
    return sure | maybe if len(set(legends)) > 1 and sure | maybe == set(legends) else sure
