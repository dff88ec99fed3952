"""The English of error messages, which tells `token: connection refused` from `token: swordfish`."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Any of these in a value made of words marks it as a message.
ERROR_WORDS = words(
    """aborted absent bad blank blocked broken can't canceled cancelled cannot closed conflict corrupt corrupted
    couldn't deadline deadlock declined denied deprecated disabled doesn't don't empty eof err errno error errors
    exceeded exceeds exception exhausted expected expired fail failed failing fails failure fatal forbidden illegal
    inactive incorrect insufficient invalid isn't locked malformed mismatch missing must no not panic refused rejected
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
CONNECTIVES = words("""is was has had does did for from to in on at by with and or but as of via using not""")
# A message may start with one of these, where more words follow.
OPENERS = CONNECTIVES | words(
    """a an the this that it its there you your we all only could can will may might would are were have needs need
    requires please ensure enter field value length minimum maximum size user account request response server client
    service connection context permission access operation resource database file key dial read write open get post
    put rpc http status code network host internal flag option argument quota rate limit policy attempt retry
    retrying expires contains exists already authentication verification validation signature certificate upstream
    backend provider lookup path out do"""
)
# What else errors about credentials are made of. A word that is in none of these lists may be a password.
_TERMS = words(
    """action address after again agent algorithm allow amount api app application argon assertion assume audience
    auth authenticate authority authorize available aws azure backoff base bcrypt been before begin being body bound
    breaker broker bucket buffer byte cache call caller card change character check checksum cipher circuit claim
    close cluster column command common complexity config configuration confirm confirmation connect consent console
    constraint consul contain container content cookie count create credential crypto csrf current data date db decode
    decrypt decryption default delete device digit directory disk dns document domain driver duplicate email encode
    encrypt encryption end endpoint entity entry environment etcd etcdserver event exchange exec execute execution
    exist exit expiration expire expiry fetch find first format fraud funds gateway generate go google grant group
    grpc handshake hash header history hmac https iam id identity idp inappropriate index input instance integrity io
    issue issuer item java javax jose json jwk jwks jwt kerberos keycloak keyring keystore kid kms kubernetes last
    ldap lease less letter line list load local lock login long make many match max memory merchant message metadata
    method min mode module mongo more mysql name namespace net nonce nothing number oauth object oidc old one org over
    parameter parse parser part passphrase password payload payment peer pem pgx pipe pod pool port pq principal
    private process processor profile property protocol provide proxy public query rbac reach realm reason receive
    record redirect redis refresh region registry remote renew renewal reset resolve result return reuse role rotation
    route row rule runtime schema scheme scope secret security segment send session short sign smtp socket something
    source sql sqlstate ssl sso stack state storage store stream strength sts subject such support syntax system table
    target tcp temporarily temporary tenant than time tls token transaction transport try type udp unmarshal update
    url use username variable vault verify version violation wait webhook when while without yet"""
)
KNOWN = ERROR_WORDS | STATES | OPENERS | _TERMS
# For each letter, those that commonly follow it in English and in the names of programs.
_FOLLOWERS = """abcdfgiklmnprstuvwxy baeilorsuy cacehiklorstuy dabdeilorsu eabcdefgilmnpqrstvwxy faefilortu
    gaeghilnorsu haeiort iabcdefglmnoprstvxz jaeosu kaeis ladeilostuy mabeimopsu nacdefgiklnostuvy
    oabcdfgiklmnoprstuvwx paehiloprstu qlu racdefgikmnorstuvy sacehiklmopqstuy tacehiloprstuy uabcdefgilmnprst
    vaeio waehinor xcepit yeimnps zaeo"""
COMMON_PAIRS = frozenset(letters[0] + follower for letters in _FOLLOWERS.split() for follower in letters[1:])
