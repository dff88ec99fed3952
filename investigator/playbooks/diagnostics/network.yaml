description: DNS, certificates, and third parties that are slow, failing or limiting us
when:
  findings: [inbound_gap, refused_calls, unanswered_calls, third_party_errors, third_party_time]
hypotheses:
  - claim: The name of $service does not resolve
    probes:
      - {probe: dns, found: 7, absent: -3}
      - probe: finding
        checks: [refused_calls, unanswered_calls, third_party_errors]
        error_class: [dns]
        found: 6
    advice: Check the DNS record of $service, and the resolver that its callers use.
    check: Resolve the name of $service from one of its callers.
    prevent: >-
      Keep the DNS record of $service in reviewed code if it is yours, and have its callers' resolver serve the last
      good answer when a lookup fails.
    runbook: https://kubernetes.io/docs/tasks/administer-cluster/dns-debugging-resolution/

  - claim: The certificate of $service is not valid
    probes:
      - {probe: tls, found: 7, absent: -3}
      - probe: finding
        checks: [refused_calls, unanswered_calls, third_party_errors]
        error: certificate|x509|PKIX|SSLHandshake
        found: 6
    advice: Have the certificate of $service renewed or corrected. Do not turn verification off.
    prevent: >-
      Check the chain, name and expiry of the certificate of $service daily from a caller's network, and automate its
      renewal if it is yours.

  - claim: The way to $service is slow for us too
    probes:
      - {probe: tcp, found: 5, absent: -2}
    advice: Trace the route to $service, and look for loss at the proxy, NAT or firewall on the way.
    prevent: >-
      Have callers reuse their connections to $service, and give them a short connect timeout and a second route if
      there is one.

  - claim: $service says itself that it is unhealthy
    probes:
      - {probe: http, found: 6, absent: -2}
    prevent: >-
      Put a timeout and a circuit breaker on calls to $service, and decide what its callers serve while it is down.

  - claim: $service is limiting our requests
    kind: dependency
    probes:
      - probe: finding
        checks: [third_party_errors]
        error: '\b429\b|too many requests|rate.?limit|quota|resource_exhausted'
        found: 5
    advice: Send $service fewer requests, and ask for a higher quota. Retries make this worse.
    prevent: >-
      Hold calls to $service below its quota with a limiter on our side, and have retries back off and honour
      Retry-After.
    runbook: https://sre.google/sre-book/handling-overload/

  - claim: $service no longer accepts our credentials
    kind: dependency
    probes:
      - {probe: finding, checks: [third_party_errors], error: '(HTTP|status|code)\W{1,3}40[13]\b|forbidden|unauthori[sz]ed', found: 5}
    advice: Check whether our key for $service expired or was revoked around $onset.
    prevent: >-
      Give our key for $service an owner and a rotation ahead of its expiry, with the old key valid until the new one is
      in use.
