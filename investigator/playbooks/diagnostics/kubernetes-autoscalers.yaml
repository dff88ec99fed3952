description: Autoscalers that are at their maximum, or cannot work
when:
  findings: [autoscaler]
runbook: https://runbooks.prometheus-operator.dev/runbooks/kubernetes/kubehpamaxedout/
hypotheses:
  - claim: $service gets more traffic than $limit can take. $growth
    kind: traffic
    probes:
      - {probe: finding, checks: [autoscaler], where: {reason: surge}, found: 9}
    advice: Raise the maximum of $object, if what $service depends on can take the load. Then find who sends it.
    command: &raise >-
      kubectl patch horizontalpodautoscaler/$object --namespace=$namespace --patch='{"spec":{"maxReplicas":$larger}}'
    prevent: >-
      Load-test $service and what it calls at this peak, set the maximum of $object from the result, and shed the load
      beyond it.

  - claim: $service needs more CPU than $limit have
    kind: cpu
    probes:
      - {probe: finding, checks: [autoscaler], where: {reason: cpu}, found: 9}
    advice: Raise the maximum of $object. If traffic has not grown, profile $service.
    command: *raise
    prevent: >-
      Measure the CPU that $service needs per request, and set its CPU request and the maximum of $object for the peak,
      with room to spare.

  - claim: $service uses more memory than its autoscaler aims at
    kind: memory
    probes:
      - {probe: finding, checks: [autoscaler], where: {reason: memory}, found: 9}
    advice: More replicas seldom lower the memory of each. Look for a leak, or raise the request of $workload.
    command: &describe kubectl describe horizontalpodautoscaler/$object --namespace=$namespace
    prevent: >-
      Scale $workload on CPU or on its requests instead of memory, and set its memory request from its measured use.

  - claim: $service has more work than $limit can do
    kind: traffic
    probes:
      - {probe: finding, checks: [autoscaler], where: {reason: load}, found: 7}
    advice: Raise the maximum of $object, if what $service depends on can take the load.
    command: *raise
    prevent: >-
      Measure how much work one replica of $service can do, and set the maximum of $object for the peak, with room to
      spare.

  - claim: $service copes at $limit, and has no room to grow
    kind: config
    probes:
      - {probe: finding, checks: [autoscaler], where: {reason: enough}, found: 9}
    advice: Raise the maximum of $object before the next peak.
    command: *raise
    prevent: Review the maximum of $object against the growth of its peak each quarter, and keep room above that peak.

  - claim: $service's autoscaler has the same minimum and maximum, so it is always at its maximum
    kind: config
    probes:
      - {probe: finding, checks: [autoscaler], where: {reason: fixed}, found: 9}
    advice: Raise the maximum of $object, or remove the autoscaler.
    command: *raise
    prevent: >-
      Have CI reject an autoscaler whose minimum equals its maximum. Give a workload of fixed size a plain replica
      count.

  - claim: $service's autoscaler cannot read its metric or cannot scale
    kind: config
    probes:
      - {probe: finding, checks: [autoscaler], where: {reason: blind}, found: 9}
    advice: Check that the metrics server is up, and that each container of $workload has a request.
    command: *describe
    prevent: >-
      Require resource requests on every container of $workload, sidecars too, and alert when its autoscaler's
      ScalingActive condition is false.
