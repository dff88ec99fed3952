description: Pods that the scheduler cannot place
when:
  findings: [unschedulable]
runbook: https://kubernetes.io/docs/tasks/debug/debug-application/debug-pods/#my-pod-stays-pending
hypotheses:
  - claim: $service is pending, because no node has ${limit|enough CPU} free
    kind: cpu
    probes:
      - {probe: finding, checks: [unschedulable], where: {reason: ^cpu$}, found: 9}
    advice: Add a node that is large enough, or lower the CPU request of $workload.
    command: &room >-
      kubectl get nodes --output=custom-columns=NAME:.metadata.name,CPU:.status.allocatable.cpu,MEMORY:.status.allocatable.memory
    prevent: >-
      Set the CPU request of $workload from its measured use, and let the cluster's autoscaler add nodes that are large
      enough for it.

  - claim: $service is pending, because no node has ${limit|enough} memory free
    kind: memory
    probes:
      - {probe: finding, checks: [unschedulable], where: {reason: ^memory$}, found: 9}
    advice: Add a node that is large enough, or lower the memory request of $workload.
    command: *room
    prevent: >-
      Set the memory request of $workload from its measured use, and let the cluster's autoscaler add nodes that are
      large enough for it.

  - claim: $service is pending, because it waits for a volume
    kind: disk
    probes:
      - {probe: finding, checks: [unschedulable], where: {reason: ^volume$}, found: 7}
      - {probe: finding, checks: [unschedulable], where: {error: 'PersistentVolume|volume node affinity|volume count'}, found: 7}
    advice: Check that the claim and its storage class exist, and that the volume is in a zone which has a node with room.
    command: kubectl describe persistentvolumeclaims --namespace=$namespace
    prevent: >-
      Give $service a storage class with volumeBindingMode WaitForFirstConsumer, and keep a node pool in each zone that
      holds its volumes.

  - claim: $service is pending, because no node that it could use is in service
    kind: node
    probes:
      - probe: finding
        checks: [unschedulable]
        where: {error: 'taint \{node\.kubernetes\.io/|were unschedulable|no nodes available|Too many pods|Insufficient \w+\.'}
        found: 7
    advice: Bring a node back or add one, and check why the cluster's autoscaler has not.
    command: kubectl get nodes
    prevent: Keep a spare node's worth of room for $service, and have maintenance add a node before it drains one.

  # The scheduler does not say whether a cordoned node would have suited it, so a drain and a wrong selector look alike.
  - claim: $service is pending, because its own rules fit none of the nodes that are in service, and some are cordoned
    kind: unknown
    probes:
      - probe: finding
        checks: [unschedulable]
        where: {error: '^(?!.*(anti-affinity|topology spread))(?=.*were unschedulable).*match (Pod''s )?node (affinity|selector)'}
        found: 8.5
    advice: If a cordoned node fits the selector and affinity of $workload, bring it back. If none does, correct them.
    command: kubectl get nodes --show-labels
    prevent: Keep at least two nodes that suit $workload, and check its rules against the node pools when either changes.

  - claim: $service is pending, because its own rules keep it off every node
    kind: config
    probes:
      - {probe: finding, checks: [unschedulable], where: {error: 'taint|didn''t (match|have free ports|satisfy)|scheduling gates'}, found: 6}
    advice: Compare the selector, affinity and tolerations of $workload with the nodes' labels and taints.
    command: kubectl get nodes --show-labels
    prevent: >-
      Check the selector, affinity and tolerations of $workload against the node pools whenever either changes, and make
      rules preferred where that is enough.

  - claim: $service is pending, for a reason that only the scheduler tells
    kind: unknown
    probes:
      - {probe: finding, checks: [unschedulable], found: 5}
    advice: Read the scheduler's message. With room on the nodes, it is most often a taint, a selector or an affinity.
    command: kubectl events --for=pod/$pod --namespace=$namespace
