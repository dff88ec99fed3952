# The labels by which Loki says where a line came from. All entries are read together, so one of your own needs only
# what is new. `service` is a stream label that names a service, unless its value matches `ignore`. `form` says how:
#
#   name            the service's own name, and then its only one. This is the default
#   app, pod, namespace/name, container    without that, it is found by each of these, and listed by the first.
#                   A container counts if nothing else does, or if its pod is named after it, and a sidecar never
#   last resort     counts where nothing else names the stream, as does a value that is a `copy_of` another label,
#                   unless one of the labels in `own_with` shows that the program named itself
streams:
  # Stream labels or structured metadata: OTLP ingestion's names first, then Promtail's, Alloy's and Fluent Bit's.
  - name: common
    level: [severity_text, level, severity]
    level_number: [severity_number]
    trace_id: [trace_id, traceID, traceid]
    span_id: [span_id, spanID, spanid]
    resource:
      k8s.namespace.name: [k8s_namespace_name, namespace, namespace_name]
      service.namespace: [service_namespace]
      k8s.cluster.name: [k8s_cluster_name, cluster]
      k8s.pod.name: [k8s_pod_name, pod, pod_name]
      k8s.container.name: [k8s_container_name, container, container_name]
      k8s.node.name: [k8s_node_name, node_name]
      service.instance.id: [service_instance_id, instance]
      service.version: [service_version]
      host.name: [host_name, host, hostname]
    attributes:
      exception.type: [exception_type]
      exception.message: [exception_message]
      exception.stacktrace: [exception_stacktrace]
      http.response.status_code: [http_response_status_code]
      http.request.method: [http_request_method]
      url.path: [url_path]
      url.full: [url_full]

  # Loki 3 gives each stream a `service_name`, if need be from another label, such as a sidecar's `container`.
  - name: otlp
    service: service_name
    ignore: ["unknown_service.*", &collectors "integrations/.*"]
    copy_of:
      [service, app, application, app_name, name, app_kubernetes_io_name, container, container_name,
       k8s_container_name, component, workload, job, k8s_job_name]
    own_with: [telemetry_sdk_name, telemetry_sdk_language, service_instance_id, service_version]

  - {name: service, service: service, form: app}
  - {name: app, service: app, form: app}
  - {name: application, service: application, form: app}
  - {name: kubernetes-app, service: app_kubernetes_io_name, form: app}
  - {name: otlp-deployment, service: k8s_deployment_name, form: app}
  - {name: app-name, service: app_name, form: app}
  - {name: compose, service: compose_service, form: app}
  - {name: pod, service: pod, form: pod}
  - {name: fluent-bit-pod, service: pod_name, form: pod}
  - {name: otlp-pod, service: k8s_pod_name, form: pod}
  - {name: namespaced-job, service: job, form: namespace/name, ignore: [*collectors]}
  - {name: container, service: container, form: container}
  - {name: fluent-bit-container, service: container_name, form: container}
  - {name: otlp-container, service: k8s_container_name, form: container}
  - {name: job, service: job, form: last resort, ignore: [*collectors]}
