description: Images that cannot be pulled
when:
  findings: [image_pull]
runbook: https://kubernetes.io/docs/concepts/containers/images/#imagepullbackoff
hypotheses:
  - claim: $service cannot pull its image
    kind: config
    probes:
      - {probe: finding, checks: [image_pull], found: 6}
    advice: Check that ${image|the image} exists, and that the pod's pull secret may read it. Its events say which.
    command: &events kubectl events --for=pod/$pod --namespace=$namespace
    children:
      - claim: The registry has no such image or tag
        probes:
          - probe: finding
            checks: [image_pull]
            where: {error: '^(?!.*(denied|unauthori[sz]ed|platform)).*(not found|manifest unknown|name unknown)'}
            found: 6
        advice: Push $image, or set a tag that exists.
        command: &edit kubectl edit $workload --namespace=$namespace
        prevent: >-
          Have the pipeline deploy only an image that it has found in the registry, by digest, and exempt running images
          from the registry's clean-up.
      - claim: The registry refuses its credentials, or hides a repository that does not exist
        probes:
          - probe: finding
            checks: [image_pull]
            where: {error: 'unauthori[sz]ed|denied|forbidden|no basic auth|authentication required|failed to authorize'}
            found: 6
        advice: Check the repository's name, and that the pod has a pull secret which has not expired.
        command: kubectl get pod/$pod --namespace=$namespace --output=jsonpath={.spec.imagePullSecrets}
        prevent: >-
          Pull with the node's cloud identity, or refresh the pull secret automatically, so that no fixed token can
          expire.
      - claim: The image is not built for the node's platform
        probes:
          - {probe: finding, checks: [image_pull], where: {error: 'no match(ing manifest)? for'}, found: 7}
        advice: Build $image for the architecture of $node too.
        command: kubectl get node/$node --label-columns=kubernetes.io/arch
        prevent: >-
          Publish the images of $service for every architecture in the cluster, or pin it to one with a
          kubernetes.io/arch selector.
      - claim: The image's name is not valid
        probes:
          - {probe: finding, checks: [image_pull], where: {reason: InvalidImageName}, found: 7}
        advice: Correct the image of the container $container. A variable in the manifest may not have been filled in.
        command: *edit
        prevent: >-
          Have CI render the manifest and reject an image name of the container $container that is malformed or holds an
          unfilled variable.

  - claim: $service's registry limits how often it may pull
    kind: dependency
    probes:
      - {probe: finding, checks: [image_pull], where: {error: 'toomanyrequests|too many requests|rate limit'}, found: 8}
    advice: Pull with credentials or through a mirror. The limit lifts by itself, in hours.
    command: *events
    prevent: Copy the images of $service to a registry of your own or a pull-through cache, and pull them from there.

  - claim: $service's node cannot reach the registry
    kind: network
    probes:
      - probe: finding
        checks: [image_pull]
        where: {error: 'i/o timeout|no such host|connection refused|deadline exceeded|x509|unreachable|\b50[234] '}
        found: 8
    advice: Check the registry's status, and the way out from $node.
    command: *events
    prevent: >-
      Mirror the images of $service inside the cluster's network, and test a pull after each change to egress rules,
      proxies or DNS.
