# What stacks call their metrics. For each service and signal, the first convention that it has is read.
# docs/how-to/conventions.md explains the fields. Names vary with the exporter's translation strategy, so each has several.
metrics:
  - name: opentelemetry-http
    requests:
      seconds: [http_server_request_duration_seconds, http_server_request_duration]
      status: [http_response_status_code]

  - name: opentelemetry-http-dotted
    requests:
      seconds: [http.server.request.duration_seconds, http.server.request.duration]
      status: [http.response.status_code]

  - name: opentelemetry-http-old
    requests:
      milliseconds: [http_server_duration_milliseconds, http_server_duration]
      status: [http_status_code]

  - name: opentelemetry-http-old-dotted
    requests:
      milliseconds: [http.server.duration_milliseconds, http.server.duration]
      status: [http.status_code]

  - name: micrometer
    requests:
      seconds: [http_server_requests_seconds, http_server_requests_duration_seconds]
      milliseconds: [http_server_requests_milliseconds]
      status: [status]

  - name: http-clients
    requests:
      side: client
      seconds:
        - http_client_request_duration_seconds
        - http_client_request_duration
        - http.client.request.duration_seconds
        - http.client.request.duration
        - http_client_requests_seconds
      milliseconds:
        - http_client_duration_milliseconds
        - http_client_duration
        - http.client.duration_milliseconds
        - http.client.duration

  # Prometheus's client libraries prescribe no names, but most people choose these.
  - name: prometheus-http
    requests:
      seconds: [http_request_duration_seconds]
      status: [code, status, status_code]

  - name: prometheus-http-counter
    requests:
      counters: [http_requests_total]
      status: [code, status, status_code]

  # Istio reports each request from both ends. The callee's own proxy knows the pod.
  - name: istio
    where: reporter="destination"
    labels:
      service: [destination_canonical_service, destination_workload]
      namespace: [destination_workload_namespace, destination_service_namespace]
    requests: &istio
      counters: [istio_requests_total]
      milliseconds: [istio_request_duration_milliseconds]
      status: [response_code]
    # A failed gRPC call has the HTTP status 200. These are the codes that blame the server.
    signals: &istio-errors
      error_ratio: >-
        (sum by ($by) (rate(istio_requests_total{$selector,response_code=~"5.."}[$rate])
        or rate(istio_requests_total{$selector,grpc_response_status=~"2|4|12|13|14|15"}[$rate]))
        or 0 * sum by ($by) (rate(istio_requests_total{$selector}[$rate])))
        / sum by ($by) (rate(istio_requests_total{$selector}[$rate]))

  # For a callee with no proxy of its own, as in an ambient mesh.
  - name: istio-from-callers
    where: reporter=~"source|waypoint"
    labels: &istio-callee
      service: [destination_canonical_service, destination_workload]
      namespace: [destination_workload_namespace, destination_service_namespace]
      instance: []
      node: []
    requests: *istio
    signals: *istio-errors

  - name: istio-clients
    where: reporter="source"
    labels:
      service: [source_canonical_service, source_workload]
      namespace: [source_workload_namespace]
    requests:
      side: client
      milliseconds: [istio_request_duration_milliseconds]

  - name: istio-calls
    labels: *istio-callee
    calls:
      metric: istio_requests_total
      caller:
        service: [source_canonical_service, source_workload]
        namespace: [source_workload_namespace]
        instance: []

  # `instance`, `job` and `pod` are the collector's here.
  - name: span-metrics
    where: span_kind="SPAN_KIND_SERVER"
    labels: &spans
      service: [service_name]
      instance: [k8s_pod_name, service_instance_id]
      node: [k8s_node_name]
    requests:
      counters: [traces_span_metrics_calls_total, traces_span_metrics_calls, calls_total]
      seconds: &span-seconds [traces_span_metrics_duration_seconds, duration_seconds]
      milliseconds: &span-milliseconds
        [traces_span_metrics_duration_milliseconds, traces_span_metrics_duration, duration_milliseconds]
      status: [status_code]
      failed: STATUS_CODE_ERROR
      rejected: null

  - name: span-metrics-clients
    where: span_kind="SPAN_KIND_CLIENT"
    labels: *spans
    requests: {side: client, seconds: *span-seconds, milliseconds: *span-milliseconds}

  - name: tempo-span-metrics
    where: span_kind="SPAN_KIND_SERVER"
    labels: &tempo
      service: [service]
      instance: [k8s_pod_name, service_instance_id]
      node: [k8s_node_name]
    requests:
      counters: [traces_spanmetrics_calls_total]
      seconds: [traces_spanmetrics_latency]
      status: [status_code]
      failed: STATUS_CODE_ERROR
      rejected: null

  - name: tempo-span-metrics-clients
    where: span_kind="SPAN_KIND_CLIENT"
    labels: *tempo
    requests: {side: client, seconds: [traces_spanmetrics_latency]}

  - name: service-graph
    labels:
      service: [server]
      namespace: [server_k8s_namespace_name, server_service_namespace, namespace]
      instance: []
      node: []
    requests:
      counters: [traces_service_graph_request_total]
      seconds: [traces_service_graph_request_server_seconds]
    signals:
      error_ratio: >-
        (sum by ($by) (rate(traces_service_graph_request_failed_total{$selector}[$rate]))
        or 0 * sum by ($by) (rate(traces_service_graph_request_total{$selector}[$rate])))
        / sum by ($by) (rate(traces_service_graph_request_total{$selector}[$rate]))
    calls:
      metric: traces_service_graph_request_total
      caller: &graph-client
        service: [client]
        namespace: [client_k8s_namespace_name, client_service_namespace, namespace]
        instance: []
        node: []

  - name: service-graph-clients
    labels: *graph-client
    requests: {side: client, seconds: [traces_service_graph_request_client_seconds]}

  # For a service with no request metrics of its own. A scrape that does not honour labels renames the backend's.
  - name: ingress-nginx-backends
    role: ingress
    where: exported_service!=""
    labels:
      service: [exported_service]
      namespace: [exported_namespace]
      instance: []
      node: []
    requests: &nginx
      counters: [nginx_ingress_controller_requests]
      seconds: [nginx_ingress_controller_request_duration_seconds]
      status: [status]
    calls: &nginx-routes
      metric: nginx_ingress_controller_requests
      caller: {service: [controller_pod], namespace: [controller_namespace], instance: [], own_namespace: true}

  - name: ingress-nginx-backends-honoured
    role: ingress
    where: exported_service="",exported_namespace="",service!="",ingress!=""
    labels: {service: [service], namespace: [namespace], instance: [], node: [], own_namespace: true}
    requests: *nginx
    calls: *nginx-routes

  # The series with no container is the sum over its pod. `max` keeps one of a container that is scraped twice.
  - name: cadvisor
    where: container!="",container!="POD"
    labels: &pods
      service: [pod]
      instance: [pod]
    signals:
      cpu_cores: sum by ($by) (max by ($by, container) (rate(container_cpu_usage_seconds_total{$selector}[$rate])))
      memory_bytes: sum by ($by) (max by ($by, container) (container_memory_working_set_bytes{$selector}))
      cpu_throttled_ratio: >-
        max by ($by) (rate(container_cpu_cfs_throttled_periods_total{$selector}[$rate])
        / rate(container_cpu_cfs_periods_total{$selector}[$rate]))
      # Each container has a limit of its own, so the one nearest to it speaks for the pod.
      cpu_utilization: >-
        max by ($by) (rate(container_cpu_usage_seconds_total{$selector}[$rate])
        / on (cluster, namespace, pod, container) group_left ()
        max by (cluster, namespace, pod, container) (kube_pod_container_resource_limits{resource="cpu",$selector}))
      memory_utilization: >-
        max by ($by) (container_memory_working_set_bytes{$selector}
        / on (cluster, namespace, pod, container) group_left ()
        max by (cluster, namespace, pod, container) (kube_pod_container_resource_limits{resource="memory",$selector}))

  - name: kube-state-metrics
    labels: *pods
    signals:
      restarts: sum by ($by) (max by ($by, container) (kube_pod_container_status_restarts_total{$selector}))

  - name: cadvisor-compose
    where: container_label_com_docker_compose_service!=""
    labels:
      service: [container_label_com_docker_compose_service]
      instance: [name]
    signals:
      cpu_cores: sum by ($by) (rate(container_cpu_usage_seconds_total{$selector}[$rate]))
      memory_bytes: sum by ($by) (container_memory_working_set_bytes{$selector})

  - name: prometheus-process
    signals:
      up: min by ($by) (up{$selector})
      cpu_cores: sum by ($by) (rate(process_cpu_seconds_total{$selector}[$rate]))
      memory_bytes: sum by ($by) (process_resident_memory_bytes{$selector})
      restarts: sum by ($by) (changes(process_start_time_seconds{$selector}[$window]))

  # For a service that is not scraped. Whether a Deployment has a pod to serve with is as near to `up` as there is.
  - name: kube-state-metrics-deployments
    labels:
      service: [deployment]
      own_namespace: true
      instance: []
      node: []
    signals:
      up: >-
        clamp_max(max by ($by) (kube_deployment_status_replicas_available{$selector}), 1)
        unless max by ($by) (kube_deployment_spec_replicas{$selector}) == 0
