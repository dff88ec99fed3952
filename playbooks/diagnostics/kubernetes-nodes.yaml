description: Nodes that are not ready, and nodes, pools and zones in which several services suffer
when:
  findings: [node_down, shared_node]
runbook: https://runbooks.prometheus-operator.dev/runbooks/kubernetes/kubenodenotready/
hypotheses:
  - claim: The node $service is out of order
    kind: node
    probes:
      - {probe: finding, checks: [node_down], found: 7}
    advice: Read the conditions and events of $node. If it does not come back, drain and replace it.
    command: &describe kubectl describe node/$node
    children:
      - claim: It ran out of memory
        probes:
          - {probe: finding, checks: [node_down], where: {reason: memory}, found: 6}
        advice: Find the pod on $node that uses far more than it requests, and reserve memory for the kubelet.
        command: *describe
      - claim: Its disk is full
        probes:
          - {probe: finding, checks: [node_down], where: {reason: disk}, found: 6}
        advice: Keep new pods off $node, then remove old images and logs from it, or replace it.
        command: &cordon kubectl cordon $node
      - claim: It ran out of $reason
        probes:
          - {probe: finding, checks: [node_down], where: {reason: ^(cpu|pid)$}, found: 6}
        advice: Keep new pods off $node, and find the pod on it that takes so much.
        command: *cordon
      - claim: The machine runs, so its kubelet has stopped or cannot reach the API server
        probes:
          - {probe: finding, checks: [node_down], where: {reason: kubelet}, found: 6}
        advice: Read the kubelet's log on $node, and restart it.
        command: ssh $node journalctl --unit=kubelet --lines=100
      - claim: The machine is off, or cut off from the network
        probes:
          - {probe: finding, checks: [node_down], where: {reason: machine}, found: 6}
        advice: Check the machine at its provider. Once you know that it is off, this lets its pods and volumes move.
        command: kubectl taint node/$node node.kubernetes.io/out-of-service=nodeshutdown:NoExecute
      - claim: Its container runtime does not answer
        probes:
          - {probe: finding, checks: [node_down], where: {error: 'PLEG|container runtime (is down|status)'}, found: 5}
        advice: Move the pods off $node, then restart its container runtime. A drain stops any service with no pod elsewhere.
        command: kubectl drain $node --ignore-daemonsets
      - claim: Its network plugin is not running
        probes:
          - {probe: finding, checks: [node_down], where: {error: 'NetworkPluginNotReady|\bcni\b'}, found: 5}
        advice: Check the network plugin's pod on $node.
        command: kubectl get pods --all-namespaces --field-selector=spec.nodeName=$node

  - claim: The node $service hurts the services on it
    kind: node
    probes:
      - {probe: finding, checks: [shared_node], where: {role: ^node$}, found: 5}
    advice: Keep new pods off $object, and check its CPU, disk and network. A drain stops any service with no pod elsewhere.
    command: kubectl cordon $object

  - claim: The zone $service is in trouble
    kind: node
    probes:
      - {probe: finding, checks: [shared_node], where: {role: zone}, found: 7}
    advice: Check the provider's status for $object. If the other zones have room, keep new pods out of it.
    command: kubectl cordon --selector=topology.kubernetes.io/zone=$object

  - claim: The node pool $service is in trouble
    kind: node
    probes:
      - {probe: finding, checks: [shared_node], where: {role: pool}, found: 7}
    advice: Check what changed in the pool $object, such as its image or its version, and move pods to another.
    command: kubectl get nodes --output=wide
