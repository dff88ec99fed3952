description: Which requests fail, and where in the code
when:
  findings: [own_errors, database_errors, third_party_errors, rejections, error_log, errors]
runbook: https://sre.google/sre-book/effective-troubleshooting/
hypotheses:
  - claim: The bad requests have ${values|something in common}
    alongside: true
    probes:
      - {probe: contrast, found: 6, absent: -2}

  - claim: $service turns requests away at a rate limit
    kind: config
    probes:
      - {probe: finding, checks: [rejections], error: '\b429\b|too many requests|rate.?limit|resource_exhausted', found: 5}
    advice: Check whether $service's limit was lowered or a caller sends more, and raise the limit if it can bear it.
    prevent: >-
      Give each caller of $service its own limit, set from its measured peak, and have callers back off when they get a
      429.
    runbook: https://sre.google/sre-book/handling-overload/

  - claim: $service no longer accepts its callers' credentials
    kind: config
    probes:
      - {probe: finding, checks: [rejections], error: '(HTTP|status|code)\W{1,3}40[13]\b|forbidden|unauthori[sz]ed', found: 5}
    advice: Check for a key, token or policy of $service that was rotated or expired shortly before $onset.
    prevent: >-
      Have $service accept both the old and the new credential during a rotation, and retire the old one only once no
      caller uses it.
