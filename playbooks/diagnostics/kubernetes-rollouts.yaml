description: Rollouts that do not finish, and Services that lead to no pod
when:
  findings: [stuck_rollout, cannot_create, no_endpoints, crashes, oom_killed, failing_probe, image_pull, cannot_start, unschedulable, not_ready]
runbook: https://runbooks.prometheus-operator.dev/runbooks/kubernetes/kubedeploymentreplicasmismatch/
hypotheses:
  - claim: That holds up its rollout, with $rollout
    alongside: true
    probes:
      - probe: finding
        checks: [cannot_create, crashes, oom_killed, failing_probe, image_pull, cannot_start, unschedulable, not_ready]
        where: {rollout: .}
        found: 6

  - claim: $service's new pods are refused
    kind: config
    probes:
      - {probe: finding, checks: [cannot_create], found: 6}
    advice: Read why the API server refuses them. It is most often a quota, a policy or a webhook.
    command: kubectl get events --namespace=$namespace --field-selector=reason=FailedCreate
    children:
      - claim: They do not fit the quota $object
        probes:
          - {probe: finding, checks: [cannot_create], where: {error: '(?:exceeded|failed) quota: (?P<object>[\w.-]+)'}, found: 6}
        advice: Raise the quota $object, or set requests that fit in it. A rollout needs room for an extra pod.
        command: kubectl describe resourcequota/$object --namespace=$namespace
      - claim: The admission webhook $object is in the way
        probes:
          - {probe: finding, checks: [cannot_create], where: {error: 'webhook "(?P<object>[^"]+)"'}, found: 6}
        advice: Meet the policy of $object, or bring that webhook back up if it is down.
        command: kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations
      - claim: They break the namespace's pod security level
        probes:
          - {probe: finding, checks: [cannot_create], where: {error: violates PodSecurity}, found: 6}
        advice: Give the pods the security context that the message asks for.
        command: kubectl edit $workload --namespace=$namespace
      - claim: Their service account $object does not exist
        probes:
          - {probe: finding, checks: [cannot_create], where: {error: 'serviceaccount "(?P<object>[^"]+)" not found'}, found: 6}
        advice: Create the service account $object, or correct its name in $workload.
        command: kubectl get serviceaccounts --namespace=$namespace

  - claim: $service's rollout was paused and never resumed
    kind: config
    probes:
      - {probe: finding, checks: [stuck_rollout], where: {reason: Paused}, found: 9, implicates: 4}
    advice: Ask why it was paused, and resume it.
    command: kubectl rollout resume $workload --namespace=$namespace

  - claim: $service's rollout has stalled, for a reason that no pod shows
    kind: unknown
    probes:
      - {probe: finding, checks: [stuck_rollout], found: 4}
    advice: Read the conditions and the events of $workload.
    command: kubectl describe $workload --namespace=$namespace

  - claim: $service is scaled to zero
    kind: config
    probes:
      - {probe: finding, checks: [no_endpoints], where: {reason: ScaledToZero}, found: 9}
    advice: Ask who scaled $workload down, and scale it up again.
    command: kubectl scale $workload --namespace=$namespace --replicas=1

  - claim: $service's Service selects no pod
    kind: config
    probes:
      - {probe: finding, checks: [no_endpoints], where: {reason: Selector}, found: 9}
    advice: Compare the selector of the Service $object with the labels of the pods.
    command: kubectl get pods --namespace=$namespace --show-labels
