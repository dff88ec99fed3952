description: Rollouts that do not finish, and Services that lead to no pod
when:
  findings: [stuck_rollout, cannot_create, no_endpoints, wrong_port, crashes, oom_killed, failing_probe, image_pull, cannot_start, unschedulable, not_ready]
runbook: https://runbooks.prometheus-operator.dev/runbooks/kubernetes/kubedeploymentreplicasmismatch/
hypotheses:
  - claim: That holds up its rollout, with $rollout
    alongside: true
    probes:
      - probe: finding
        checks: [cannot_create, crashes, oom_killed, failing_probe, image_pull, cannot_start, unschedulable, not_ready]
        where: {rollout: .}
        found: 6
    prevent: >-
      Have the pipeline wait for the rollout of $service, and fail and roll back once it passes its progress deadline.

  - claim: $service's new pods are refused
    kind: config
    probes:
      - {probe: finding, checks: [cannot_create], found: 6}
    advice: Read why the API server refuses them. It is most often a quota, a policy or a webhook.
    command: kubectl get events --namespace=$namespace --field-selector=reason=FailedCreate
    prevent: >-
      Have the pipeline create a pod from the template of $service in a server-side dry run, so that a refusal fails the
      release.
    children:
      - claim: They do not fit the quota $object
        probes:
          - {probe: finding, checks: [cannot_create], where: {error: '(?:exceeded|failed) quota: (?P<object>[\w.-]+)'}, found: 6}
        advice: Raise the quota $object, or set requests that fit in it. A rollout needs room for an extra pod.
        command: kubectl describe resourcequota/$object --namespace=$namespace
        prevent: >-
          Size the quota $object for the most replicas plus a rollout's surge, and review it whenever requests grow.
      - claim: The admission webhook $object is in the way
        probes:
          - {probe: finding, checks: [cannot_create], where: {error: 'webhook "(?P<object>[^"]+)"'}, found: 6}
        advice: Meet the policy of $object, or bring that webhook back up if it is down.
        command: kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations
        prevent: >-
          Test manifests against the policy of $object in CI, and run that webhook with several replicas and a
          disruption budget.
      - claim: They break the namespace's pod security level
        probes:
          - {probe: finding, checks: [cannot_create], where: {error: violates PodSecurity}, found: 6}
        advice: Give the pods the security context that the message asks for.
        command: kubectl edit $workload --namespace=$namespace
        prevent: >-
          Check manifests against the namespace's pod security level in CI, and run a stricter level in warn mode before
          enforcing it.
      - claim: Their service account $object does not exist
        probes:
          - {probe: finding, checks: [cannot_create], where: {error: 'serviceaccount "(?P<object>[^"]+)" not found'}, found: 6}
        advice: Create the service account $object, or correct its name in $workload.
        command: kubectl get serviceaccounts --namespace=$namespace
        prevent: Ship the service account $object in the same release as $workload.

  - claim: $service's rollout was paused and never resumed
    kind: config
    probes:
      - {probe: finding, checks: [stuck_rollout], where: {reason: Paused}, found: 9, implicates: 4}
    advice: Ask why it was paused, and resume it.
    command: kubectl rollout resume $workload --namespace=$namespace
    prevent: >-
      Have whatever pauses $workload also resume or abort it after a set time, and fail a release that finds it paused.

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
    advice: Scale $workload up again, unless it was stopped on purpose. Find who or what scaled it down, or it may do so again.
    command: kubectl scale $workload --namespace=$namespace --replicas=${larger|1}
    prevent: >-
      Keep the minimum replicas of $workload in version control, and have an admission policy refuse a scale to zero
      that is not marked as intended.

  - claim: $service's Service selects no pod
    kind: config
    probes:
      - {probe: finding, checks: [no_endpoints], where: {reason: Selector}, found: 9}
    advice: Compare the selector of the Service $object with the labels of the pods.
    command: kubectl get pods --namespace=$namespace --show-labels
    prevent: >-
      Generate the selector of the Service $object and its pods' labels from one value, and fail a release that leaves
      it with no endpoints.

  - claim: $service has no Service, so its name does not resolve
    kind: config
    probes:
      - {probe: finding, checks: [no_endpoints], where: {reason: Missing}, found: 9}
    advice: Create the Service $object again, or give its callers the name that it has now.
    command: kubectl get services --namespace=$namespace
    prevent: Ship the Service $object with $workload, and keep an old name until no caller uses it.

  - claim: $service's Service leads to a port on which its pods do not listen
    kind: config
    probes:
      - {probe: finding, checks: [wrong_port], where: {reason: TargetPort}, found: 9}
    advice: Check on which port $workload really listens, and make that the targetPort of the Service $object.
    command: &edit-service kubectl edit service/$object --namespace=$namespace
    prevent: Name the port of $workload, and have the Service $object refer to it by that name.

  - claim: $service's Service lacks the port that its callers use
    kind: config
    probes:
      - {probe: finding, checks: [wrong_port], where: {reason: ^Port$}, found: 9}
    advice: Give the Service $object that TCP port again, or correct $address in its callers' settings.
    command: *edit-service
    prevent: Keep an old port of the Service $object beside the new one until no caller uses it.

  - claim: $service calls $address, a port which that Service does not have
    kind: config
    probes:
      - {probe: finding, checks: [wrong_port], where: {reason: Caller}, found: 9}
    advice: Correct the address of $object in the settings of $workload, unless it is the Service's port that changed.
    command: kubectl edit $workload --namespace=$namespace
    prevent: Generate the address that $service uses for $object from the same value as that Service's port.
