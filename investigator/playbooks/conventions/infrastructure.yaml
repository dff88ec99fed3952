# What many services share. `role` marks each as such, since no call graph shows who depends on it.
metrics:
  # NXDOMAIN is no failure: a pod's search path makes several for each name.
  - name: coredns
    role: dns
    labels:
      service: [pod, kubernetes_pod_name, job, service]
      ranked: true
    requests:
      counters: [coredns_dns_responses_total, coredns_dns_response_rcode_count_total]
      seconds: [coredns_dns_request_duration_seconds]
      status: [rcode]
      failed: SERVFAIL|REFUSED
      rejected: null
    signals:
      upstream_failures_rate: >-
        sum by ($by) (rate(coredns_forward_healthcheck_broken_total{$selector}[$rate]))

  - name: ingress-nginx
    role: ingress
    labels:
      service: [controller_pod]
      namespace: [controller_namespace]
      instance: [controller_pod]
      own_namespace: true
    requests:
      counters: [nginx_ingress_controller_requests]
      seconds: [nginx_ingress_controller_request_duration_seconds]
      status: [status]
    signals:
      failed_reloads: max by ($by) (1 - nginx_ingress_controller_config_last_reload_successful{$selector})
