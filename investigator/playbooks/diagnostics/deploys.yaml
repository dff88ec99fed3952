description: A change that began the trouble, made it worse, or only restarted the service
runbook: https://kubernetes.io/docs/concepts/workloads/controllers/deployment/#rolling-back-a-deployment
hypotheses:
  - claim: It came with ${change|a change}
    probes:
      - {probe: change, role: began, found: 6, absent: -3}
    prevent: >-
      Add a test that would have caught ${change|the change}, and send such changes to a canary first, with an automatic
      rollback on errors or latency.

  - claim: It came with ${change|a change}, but from starting anew and not from a bad version
    probes:
      - {probe: change, role: restart, found: 5}
    advice: A rollback would only restart $service again. Check what it does as it starts, such as warming a cache.
    prevent: Have $service report ready only once it has warmed up, and restart few of its instances at a time.

  - claim: It was made worse by ${change|a change}, but began before it
    alongside: true
    probes:
      - {probe: change, role: worsened, found: 5}
    advice: Undoing ${change|the change} may ease it, but will not end it. Look for what began at $onset.
