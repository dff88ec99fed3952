description: Jobs that fail or never finish. Why a Job's pod failed is told by the playbooks on pods.
when:
  findings: [job_failed, crashes, oom_killed, image_pull, cannot_start, cannot_create, unschedulable, evicted]
runbook: https://runbooks.prometheus-operator.dev/runbooks/kubernetes/kubejobfailed/
hypotheses:
  - claim: The alert lasts until the Job $job is deleted, even if a later run succeeds
    alongside: true
    probes:
      - {probe: finding, checks: [job_failed, crashes, oom_killed, evicted], where: {outcome: failed}, found: 6}
    prevent: >-
      Set ttlSecondsAfterFinished on the Jobs of $service, long enough to debug a failure, and alert on the time since
      the last success.

  - claim: $service's run took longer than its deadline allows
    kind: config
    probes:
      - {probe: finding, checks: [job_failed], where: {reason: DeadlineExceeded}, found: 6}
    advice: See whether it hung or has more work than it used to. If it is only slow, raise activeDeadlineSeconds.
    command: &describe kubectl describe job/$job --namespace=$namespace
    prevent: >-
      Set activeDeadlineSeconds of $service from its slowest good run, and have it save its progress so that the next
      run resumes.

  - claim: $service failed on every try, and no pod is left to say why
    kind: crash
    probes:
      - {probe: finding, checks: [job_failed], where: {reason: BackoffLimitExceeded|PodFailurePolicy|^Failed}, found: 6}
    advice: Find its last lines in your log store. With restartPolicy Never, the next failed pod is kept.
    command: *describe
    prevent: >-
      Keep restartPolicy Never in the Job's template and ship its logs off the node, so that the next failure of
      $service leaves its cause.

  - claim: $service's run is still going
    kind: unknown
    probes:
      - {probe: finding, checks: [job_failed], where: {reason: Running}, found: 6}
    advice: See whether it still makes progress, or waits for a lock or for a sidecar to end.
    command: kubectl logs job/$job --namespace=$namespace --tail=50
    prevent: Give $service an activeDeadlineSeconds, and run any sidecar as a native one, which ends with the Job.
