description: What a probe saw of a store that has reached a limit
when:
  findings: [saturated, memory_limit]
hypotheses:
  - claim: The largest share of its connections is held by ${holder|one client}
    alongside: true
    probes:
      - {probe: finding, checks: [saturated], where: {holder: .}, found: 7}
    advice: >-
      Find why ${holder|that client} holds so many connections to $service. Shrink its pool or end its idle ones, and
      stop it only if users do not depend on it. A higher limit only buys time.
    prevent: Give ${holder|each client} a connection limit on $service, or put a pooler between them.

  - claim: $service has reached its maxmemory, and evicts nothing
    kind: memory
    probes:
      - {probe: finding, checks: [memory_limit], where: {policy: .}, found: 7}
    advice: >-
      Raise maxmemory on $service, or delete the keys that have grown since $onset. Let it evict only if it holds
      nothing but a cache: queues and sessions would be lost too.
    prevent: Alert on the memory of $service well below maxmemory, and keep caches apart from data that must stay.
    runbook: https://redis.io/docs/latest/develop/reference/eviction/
