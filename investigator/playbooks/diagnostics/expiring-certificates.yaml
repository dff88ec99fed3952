description: Certificates that expire
when:
  findings: [certificate]
runbook: https://cert-manager.io/docs/troubleshooting/
hypotheses:
  - claim: cert-manager has not renewed $service
    kind: config
    probes:
      - {probe: finding, checks: [certificate], where: {reason: cert-manager}, found: 8}
    advice: Follow the failure from the Certificate down to its request, order and challenge. Renew it once that is mended.
    command: kubectl describe certificates,certificaterequests,orders,challenges --namespace=$namespace
    prevent: >-
      Alert when $service passes its renewal time without being renewed, so that a failing issuer shows weeks before the
      expiry.

  - claim: $service serves a certificate that has not been renewed
    kind: config
    probes:
      - {probe: finding, checks: [certificate], where: {reason: server|ingress}, found: 8}
    advice: Have it renewed. If it has been, the server has not loaded the new one, or an old one is left in its chain.
    command: openssl s_client -connect $address -servername $host -showcerts
    prevent: >-
      Automate the renewal of the certificate that $service serves, and have the server reload it whenever it changes.
    runbook: https://kubernetes.io/docs/concepts/services-networking/ingress/#tls

  - claim: The kubelet on $service has not rotated its certificate
    kind: config
    probes:
      - {probe: finding, checks: [certificate], where: {reason: kubelet}, found: 8}
    advice: Look for a signing request from $object that waits for approval.
    command: kubectl get certificatesigningrequests
    prevent: >-
      Turn on rotateCertificates in the node image. If kubelets request serving certificates too, run an approver for
      those requests.
    runbook: https://runbooks.prometheus-operator.dev/runbooks/kubernetes/kubeletclientcertificateexpiration/

  - claim: A client of $service signs in with a certificate that is running out
    kind: config
    probes:
      - {probe: finding, checks: [certificate], where: {reason: client}, found: 8}
    advice: The metric does not say which. Check the control plane's own certificates first, and then the audit log.
    command: kubeadm certs check-expiration
    prevent: >-
      List the client certificates that $service accepts, with an owner for each, and renew them on a schedule or
      replace them with short-lived tokens.
    runbook: https://runbooks.prometheus-operator.dev/runbooks/kubernetes/kubeclientcertificateexpiration/
