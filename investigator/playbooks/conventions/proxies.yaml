# Proxies, and what they and other callers see of a callee. These files are read in the order of their names, so a
# service's own metrics come first. With `address`, the label holds a host or a backend's name.
metrics:
  - name: haproxy
    role: ingress
    where: &not-statistics proxy!~"stats|metrics|prometheus"
    requests:
      counters: [haproxy_frontend_http_responses_total]
      status: [code]

  # The older, separate exporter says `backend`. A server in maintenance is not DOWN.
  - name: haproxy-backends
    role: ingress
    where: *not-statistics
    labels: {service: [proxy, backend], instance: [], node: [], address: true}
    requests:
      counters: [haproxy_backend_http_responses_total]
      status: [code]
    signals:
      # It is the average of the last 1,024 requests, so it lags where there are few.
      latency_mean: max by ($by) (haproxy_backend_response_time_average_seconds{$selector})
      # A backend with no health checks is always UP, and has no series of their status. Nor has one in maintenance.
      up: >-
        max by ($by) (haproxy_server_check_status{$selector})
        * max by ($by) (haproxy_backend_status{$selector,state="UP"})
        or max by ($by) (haproxy_backend_status{$selector,state="UP"}) == 0
      unhealthy_servers: sum by ($by) (max by ($by, server) (haproxy_server_status{$selector,state="DOWN"}))
    calls: {metric: haproxy_backend_http_responses_total}

  - name: traefik
    role: ingress
    where: entrypoint!~"metrics|traefik"
    requests:
      counters: [traefik_entrypoint_requests_total]
      seconds: [traefik_entrypoint_request_duration_seconds]
      status: [code]

  # A scrape that adds `service` pushes Traefik's aside.
  - name: traefik-services
    role: ingress
    labels: {service: [exported_service, service], instance: [], node: [], address: true}
    requests:
      counters: [traefik_service_requests_total]
      seconds: [traefik_service_request_duration_seconds]
      status: [code]
    signals:
      up: max by ($by) (traefik_service_server_up{$selector})
    calls:
      metric: traefik_service_requests_total
      caller: {service: [app, app_kubernetes_io_name, job, pod]}

  # Envoy and nginx have no role, since they are as often a service's sidecar.
  - name: envoy
    where: envoy_http_conn_manager_prefix!~"admin|stats|agent|async-client|eg-(ready|stats).*"
    fallback: true
    requests:
      counters: [envoy_http_downstream_rq_xx]
      milliseconds: [envoy_http_downstream_rq_time]
      <<: &envoy-classes
        status: [envoy_response_code_class]
        failed: "5"
        rejected: "4"

  - name: envoy-clusters
    where: envoy_cluster_name!~"(local|xds|sds|ads|inbound|self|admin)([-_|].*)?|prometheus_stats|agent|zipkin|jaeger"
    labels: {service: [envoy_cluster_name], instance: [], node: [], address: true}
    requests:
      counters: [envoy_cluster_upstream_rq_xx]
      milliseconds: [envoy_cluster_upstream_rq_time]
      <<: *envoy-classes
    calls: {metric: envoy_cluster_upstream_rq_xx}

  # The host `*` and the code `total` are sums of the others.
  - name: nginx-vts
    where: host!="*",code!="total"
    fallback: true
    requests:
      counters: [nginx_vts_server_requests_total]
      status: [code]

  - name: nginx-vts-upstreams
    where: upstream!="::nogroups",code!="total"
    labels: {service: [upstream], instance: [], node: [], address: true}
    requests:
      counters: [nginx_vts_upstream_requests_total]
      status: [code]
    calls: {}

  # prometheus-nginxlog-exporter, and then stub_status.
  - name: nginx-requests
    labels: {service: [service, app, job, pod], exporter: true}
    requests:
      counters: [nginx_http_response_count_total, nginx_http_requests_total]
      seconds: [nginx_http_response_time_seconds]
      status: [status]

  # A call that got no reply has no status, or in Micrometer a word.
  - name: opentelemetry-http-hosts
    labels: {service: [server_address], instance: [], node: [], address: true}
    requests:
      seconds: [http_client_request_duration_seconds, http_client_request_duration]
      status: [http_response_status_code]
      <<: &http-client
        side: client
        failed: 5..|429|0|IO_ERROR|CLIENT_ERROR|
    calls: {}

  - name: opentelemetry-http-old-hosts
    labels: {service: [net_peer_name, http_host], instance: [], node: [], address: true}
    requests:
      milliseconds: [http_client_duration_milliseconds, http_client_duration]
      status: [http_status_code]
      <<: *http-client
    calls: {}

  - name: micrometer-hosts
    labels: {service: [client_name, clientName], instance: [], node: [], address: true}
    requests: {<<: *http-client, seconds: [http_client_requests_seconds], status: [status]}
    calls: {}

  - name: grpc-callees
    where: grpc_service!="grpc.health.v1.Health"
    labels: {service: [grpc_service], instance: [], node: [], address: true}
    requests:
      counters: [grpc_client_handled_total, grpc_client_completed_total]
      status: [grpc_code, code]
      <<: &grpc-client
        side: client
        protocol: grpc
        failed: (?i)unknown|deadline_?exceeded|unimplemented|internal|unavailable|data_?loss|2|4|1[2-5]
    calls: {}

  - name: opentelemetry-rpc-callees
    where: rpc_service!~"grpc.health.v1.Health|opentelemetry.*"
    labels: {service: [rpc_service, server_address, grpc_target], instance: [], node: [], address: true}
    requests:
      seconds: [rpc_client_call_duration_seconds, grpc_client_attempt_duration_seconds]
      milliseconds: [rpc_client_duration_milliseconds]
      status: [rpc_response_status_code, rpc_grpc_status_code, grpc_status]
      <<: *grpc-client
    calls: {}

  # An address with credentials or a query must not come into our own queries.
  - name: blackbox
    where: instance!~".*[@?].*",target!~".*[@?].*"
    labels: {service: [target, instance], instance: [], node: [], address: true}
    signals:
      probe_failure_ratio: avg by ($by) (1 - probe_success{$selector})
