description: Containers that their CPU limit holds back
when:
  findings: [throttled]
runbook: https://runbooks.prometheus-operator.dev/runbooks/kubernetes/cputhrottlinghigh/
hypotheses:
  - claim: $service is held back by the CPU limit of the container $container
    kind: cpu
    probes:
      - {probe: finding, checks: [throttled], found: 10}
    advice: Raise the CPU limit of the container $container, or remove it and keep the request.
    command: &more-cpu >-
      kubectl set resources $workload --namespace=$namespace --containers=$container --limits=cpu=$larger
    prevent: >-
      Set the CPU request of the container $container from its measured peak, and keep any limit well above it in the
      manifest.
    children:
      - claim: It needs more than $limit all the time
        probes:
          - {probe: finding, checks: [throttled], where: {reason: busy}, found: 6}
        advice: Raise the CPU limit of the container $container or add replicas, then profile it.
        command: *more-cpu
        prevent: >-
          Size the CPU of the container $container from a load test, and have an autoscaler add replicas before it
          reaches $limit.
      - claim: It works in short bursts, which matters only if its latency does
        probes:
          - {probe: finding, checks: [throttled], where: {reason: bursts}, found: 6}
        advice: If its latency matters, raise the CPU limit of the container $container, or give its runtime fewer threads.
        command: *more-cpu
        prevent: >-
          Derive the thread count of the container $container from its CPU limit, as with GOMAXPROCS, or drop the limit
          and keep the request.
