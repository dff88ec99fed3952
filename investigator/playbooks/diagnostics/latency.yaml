description: Which requests are slow, and which step takes the time
when:
  findings: [own_time, database_time, third_party_time, latency]
runbook: https://sre.google/sre-book/effective-troubleshooting/
hypotheses:
  - claim: The bad requests have ${values|something in common}
    alongside: true
    probes:
      - {probe: contrast, found: 6, absent: -2}

  - claim: Each request now runs ${operation|one step} many times
    alongside: true
    probes:
      - {probe: trace_comparison, shows: more_often, found: 5}
    prevent: >-
      Batch the repeated ${operation|step} into one call, and add a test that caps how often a request may run it.
