"""The English of error messages, which tells `token: connection refused` from `token: swordfish`."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Any of these in a value made of words marks it as a message.
TROUBLE = words(
    """aborted absent bad blank blocked broken canceled cancelled cannot can't closed conflict corrupt corrupted
    couldn't deadline declined denied deprecated disabled doesn't don't empty eof err errno error errors exceeded
    exceeds exception exhausted expected expired fail failed failing fails failure fatal forbidden illegal inactive
    incorrect insufficient invalid isn't locked malformed mismatch missing must no not panic refused rejected
    required revoked sealed should stale throttled timed timeout too unable unauthenticated unauthorized unavailable
    undefined unexpected unknown unreachable unrecognized unset unsupported weak wrong"""
)
# A value that is one of these, and no more, tells of a state or a type.
STATES = words(
    """null nil none true false yes no on off ok nan n/a set present provided given configured enabled valid accepted
    approved granted allowed success successful succeeded passed pending skipped omitted ignored updated changed
    created deleted rotated refreshed renewed issued cached loaded found verified active anonymous optional filtered
    redacted masked hidden removed scrubbed sensitive protected include omit same-origin bearer basic str string
    bytes int bool await new"""
)
# These join a value to the rest of a sentence, so they say nothing about the value itself.
LINKS = words("""is was has had does did for from to in on at by with and or but as of via using not""")
# A message may start with one of these, where more words follow.
OPENERS = LINKS | words(
    """a an the this that it its there you your we all only could can will may might would are were have needs need
    requires please ensure enter field value length minimum maximum size user account request response server client
    service connection context permission access operation resource database file key dial read write open get post
    put rpc http status code network host internal flag option argument quota rate limit policy attempt retry
    retrying expires contains exists already authentication verification validation signature certificate upstream
    backend provider lookup"""
)
