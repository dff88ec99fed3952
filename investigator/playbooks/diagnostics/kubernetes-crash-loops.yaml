description: Containers that are killed for memory or by a probe, or that exit by themselves
when:
  findings: [oom_killed, crashes, failing_probe, cannot_start, evicted, not_ready]
runbook: https://runbooks.prometheus-operator.dev/runbooks/kubernetes/kubepodcrashlooping/
hypotheses:
  - claim: $service runs out of memory
    kind: memory
    probes:
      - {probe: finding, checks: [oom_killed], found: 10}
    advice: Give the container $container more memory to stop the kills, then find what uses so much.
    command: &more-memory >-
      kubectl set resources $workload --namespace=$namespace --containers=$container --limits=memory=$larger
    prevent: >-
      Set the memory request and limit of the container $container from its measured peak, with room to spare, and keep
      them in its manifest.
    children:
      - claim: Its memory $growth, as a leak's does
        probes:
          - {probe: finding, checks: [memory_limit], where: {reason: growth}, found: 6}
        advice: Take a heap dump of the container $container before its next kill. A higher limit only buys time.
        command: *more-memory
        prevent: >-
          Fix the leak in the container $container, and add a soak test that fails if its memory keeps growing under
          steady load.
      - claim: It goes over in a burst, so look for one large request or batch
        probes:
          - {probe: finding, checks: [oom_killed], where: {reason: burst}, found: 6}
        prevent: >-
          Cap the size of the requests and batches that $service takes, and stream large ones instead of holding them in
          memory.
      - claim: $limit is too little for it even to start
        probes:
          - {probe: finding, checks: [oom_killed], where: {reason: start}, found: 6}
        advice: Give the container $container more memory, or lower its heap size to fit the limit.
        command: *more-memory
        prevent: >-
          Derive the heap size of the container $container from its limit, and start it under production's limit before
          each release.
      - claim: It has no memory limit, so it was the node that ran out
        probes:
          - {probe: finding, checks: [oom_killed], where: {reason: unlimited}, found: 6}
        advice: Give the container $container a memory request and limit that fit its use, and see what else runs on $node.
        command: kubectl describe node/$node
        prevent: Add a LimitRange to the namespace, so that no container runs without a memory request and limit.

  - claim: $service's runtime runs out of memory
    kind: memory
    probes:
      - {probe: finding, checks: [crashes], error_class: [memory], where: {error: memory|bad_alloc}, found: 10}
    advice: Raise the heap size of its container within its limit, and take a heap dump.
    command: &last-log kubectl logs $pod --namespace=$namespace --container=$container --previous=$previous
    prevent: >-
      Size the heap of $service as a share of its container's limit, and bound the cache or buffer that the heap dump
      shows to be largest.

  - claim: $service is killed because it fails its $reason probe
    kind: crash
    probes:
      - {probe: finding, checks: [failing_probe], where: {reason: liveness|startup}, found: 5.5}
    advice: See whether the container $container hangs, or only needs longer than its $reason probe allows.
    command: *last-log
    prevent: >-
      Have the $reason probe of the container $container test only the process itself, and none of its dependencies.
    children:
      - claim: Nothing listens on the probe's port in time, so the port is wrong or the start is too slow
        probes:
          - {probe: finding, checks: [failing_probe], where: {error: connection refused}, found: 6}
        advice: Check the probe's port. If it is right, give the container $container a startup probe that waits long enough.
        command: &edit kubectl edit $workload --namespace=$namespace
        prevent: >-
          Point the probes of the container $container at a named port, and keep a startup probe that allows for its
          slowest start.
      - claim: It does not answer the probe in time
        probes:
          - {probe: finding, checks: [failing_probe], where: {error: 'deadline exceeded|time(d )?out'}, found: 6}
        advice: Check the container $container for a deadlock, long pauses or CPU throttling before you raise the probe's timeout.
        command: *last-log
        prevent: >-
          Serve the health check of the container $container apart from its request workers, and set the probe's timeout
          above its longest pause.

  - claim: $service's $reason probe asks for a path that it does not serve
    kind: config
    probes:
      - {probe: finding, checks: [failing_probe], where: {error: 'statuscode: 40[1345]'}, found: 10}
    advice: Point the $reason probe of the container $container at its health path.
    command: *edit
    prevent: Have CI start the container $container and call the path of its $reason probe, as the manifest gives it.

  - claim: $service runs, and fails its readiness probe
    kind: unknown
    probes:
      - {probe: finding, checks: [failing_probe], where: {reason: readiness}, found: 8}
    advice: Read why the container $container says that it is not ready. It often waits for something that it needs.
    command: kubectl logs $pod --namespace=$namespace --container=$container --tail=100

  - claim: $service exits because its setting ${setting|that the error names} is missing or wrong
    kind: config
    probes:
      - probe: finding
        checks: [crashes]
        where:
          error: >-
            (?x) ^(?=.*\b(?:missing|required|not\ (?:set|defined|provided)|unset|undefined|invalid|empty|KeyError|must\ be|parse))
            .*?\b(?P<setting>(?-i:[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+))\b
        found: 9
      - probe: finding
        checks: [crashes]
        where:
          error: >-
            (?x) (?:resolve\ placeholder|flag\ provided\ but\ not\ defined|unrecognized\ arguments
            |unknown\ (?:flag|option|directive|field|property)) \W{1,5} (?P<setting>\w[\w.-]*)
            | ImproperlyConfigured | Config(?:uration)?(?:Error|Exception) | Failed\ to\ (?:bind\ prop|configure) | \byaml:
            | (?:invalid|missing|bad|malformed|load\w*|pars\w*|read\w*)\ (?:\w+\ )?(?:config|setting|environment\ var)
            | \.(?:ya?ml|conf|toml|ini|properties)\b.{0,40}no\ such\ file
        found: 8.5
    advice: Put ${setting|the setting} of the container $container back to its last good value.
    command: *edit
    prevent: >-
      Have the pipeline validate the settings of $service for each environment before it rolls out, ${setting|this one}
      included.

  - claim: $service exits because its credentials are refused
    kind: config
    probes:
      - probe: finding
        checks: [crashes]
        where:
          error: 'authentication failed|access ?denied|WRONGPASS|NOAUTH|invalid (credentials|password|token)|unauthori[sz]ed|is forbidden'
        found: 10
    advice: Check whether a password, key or role that the container $container uses was rotated or removed shortly before $onset.
    command: &describe kubectl describe pod/$pod --namespace=$namespace
    prevent: >-
      Rotate the credentials of the container $container with an overlap: revoke the old ones only once every pod has
      the new.

  - claim: $service exits because it cannot reach $host
    kind: dependency
    probes:
      - {probe: finding, checks: [crashes], where: {host: .}, found: 9.5}
    advice: Check that $host exists and is up, and that no network policy is in the way.
    command: kubectl get services,endpointslices,networkpolicies --namespace=$namespace
    prevent: Have $service retry $host with backoff and report itself not ready, instead of exiting.

  - claim: $service exits because it cannot connect to something that it needs
    kind: dependency
    probes:
      - {probe: finding, checks: [crashes], where: {error: 'conn\w* ?refused|communications link failure'}, found: 8.5}
    advice: Check the addresses and ports in the settings of the container $container, and that what they name is up.
    command: *describe
    prevent: Have $service log the address that it cannot reach, and retry with backoff instead of exiting.

  - claim: $service exits because its disk is full
    kind: disk
    probes:
      - {probe: finding, checks: [crashes], where: {error: 'no space left|ENOSPC|disk (is )?full|disk quota'}, found: 10}
    advice: Enlarge the volume of the container $container or free space on it, then find what filled it.
    command: kubectl get persistentvolumeclaims --namespace=$namespace
    prevent: >-
      Put a size or age limit on what the container $container writes, and alert on the time left until its volume is
      full.

  - claim: $service's image does not run here
    kind: config
    probes:
      - probe: finding
        checks: [crashes, cannot_start]
        where: {error: 'exec format error|executable file not found|exec\b.*(no such file|permission denied)'}
        found: 10
    advice: Check the command of the container $container, and that its image is built for the node's architecture.
    command: *describe
    prevent: >-
      Have CI run the image of the container $container with its manifest's command, on each architecture that the
      cluster has.

  - claim: $service's process ends without an error, though it should keep running
    kind: config
    probes:
      - {probe: finding, checks: [crashes], where: {reason: Completed}, found: 8}
    advice: Have the command of the container $container stay in the foreground, or run it as a Job.
    command: *edit
    prevent: >-
      Add a release check that starts the container $container and fails unless it is still running a minute later.

  - claim: $service exits on a fault in its code
    kind: code
    probes:
      - probe: finding
        checks: [crashes]
        where: {error: '(?-i:\w(Exception|Error)\b)|\bpanic(ked)?\b|fatal error:|segmentation fault|assertion'}
        found: 7.5
      - {probe: finding, checks: [crashes], where: {exit_code: '^13[24569]$'}, found: 7}
    advice: Find the fault in $service's code, starting from the stack trace in its last log.
    command: *last-log
    prevent: >-
      Add a regression test for the input that crashed $service, and have such a fault fail one request instead of the
      process.

  - claim: $service keeps crashing
    kind: crash
    probes:
      - {probe: finding, checks: [crashes], found: 6}
    advice: Read the last log of its container, and check what changed shortly before $onset.
    command: *last-log

  - claim: $service cannot start, because something in its pod's settings is missing or wrong
    kind: config
    probes:
      - {probe: finding, checks: [cannot_start], found: 6}
    advice: Correct what the kubelet says is wrong with the pod.
    command: *describe
    children:
      - claim: The $store $object does not exist
        probes:
          - probe: finding
            checks: [cannot_start]
            where: {error: '(?P<store>configmap|secret) "(?P<object>[^"]+)" not found'}
            found: 6
        advice: Create the $store $object, or correct its name in $workload.
        command: kubectl get $store --namespace=$namespace
        prevent: >-
          Ship the $store $object in the same release as $workload, and have the pipeline check such references before
          it rolls out.
      - claim: $object has no key $setting
        probes:
          - probe: finding
            checks: [cannot_start]
            where: {error: 'couldn''t find key (?P<setting>\S+) in (?P<store>\w+) \S+/(?P<object>\S+)'}
            found: 6
        advice: Add $setting to the $store $object, or correct the key's name in $workload.
        command: kubectl describe $store/$object --namespace=$namespace
        prevent: >-
          Have CI check that each key which $workload reads, such as $setting, is in the $store $object for every
          environment.

  - claim: $service cannot start, because its volume does not attach or mount
    kind: disk
    probes:
      - {probe: finding, checks: [cannot_start], where: {reason: Failed(Mount|Attach), error: '^(?!.*(configmap|secret) ")'}, found: 8}
    advice: See whether another node still holds the volume, and whether its storage driver is well.
    command: kubectl get volumeattachments

  - claim: $service cannot start, because $node gives its pod no network
    kind: network
    probes:
      - {probe: finding, checks: [cannot_start], where: {reason: SandBox}, found: 8}
    advice: Check the network plugin on $node, and whether its subnet has addresses left.
    command: kubectl get pods --all-namespaces --field-selector=spec.nodeName=$node
    prevent: >-
      Size the pod subnets for the most nodes and pods that the cluster may reach, and try upgrades of the network
      plugin on one node first.

  - claim: $service is evicted for using more local disk than it may
    kind: disk
    probes:
      - {probe: finding, checks: [evicted], where: {error: 'ephemeral|emptydir'}, found: 8}
    advice: Find what $service writes to its own file system, then stop that or raise its ephemeral-storage limit.
    command: *describe
    prevent: >-
      Rotate or expire what $service writes locally, and set its ephemeral-storage request and limit from its measured
      use.

  - claim: $service is evicted, because $node is short of memory
    kind: memory
    probes:
      - {probe: finding, checks: [evicted], where: {error: 'resource: memory'}, found: 8}
    advice: Raise the memory request of $service to what it uses, so that it is placed where it fits.
    command: kubectl describe node/$node
    prevent: >-
      Set the memory request of $service equal to its limit, so that its memory is reserved and it is among the last to
      be evicted.

  - claim: $service has pods that do not become ready, for a reason that does not show
    kind: unknown
    probes:
      - {probe: finding, checks: [not_ready], found: 4}
    advice: Read the events and the state of $pod.
    command: *describe
