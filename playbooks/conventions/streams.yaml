# The labels by which Loki says where a line came from. A stream is named by the first entry whose `service` label it
# has, unless the value matches `ignore`. All other fields are pooled, so an entry of your own needs only what is new.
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

  # Where a stream comes without `service_name`, Loki 3 copies one from other labels, such as a sidecar's `container`.
  # So the labels that name a whole workload come first.
  - {name: service, service: service}
  - {name: app, service: app}
  - {name: application, service: application}
  - {name: kubernetes-app, service: app_kubernetes_io_name}
  - {name: pod, service: pod, form: pod}
  - {name: fluent-bit-pod, service: pod_name, form: pod}
  - {name: compose, service: compose_service}
  - name: namespaced-job
    service: job
    form: namespace/name
    ignore:
      - &collectors "integrations/.*"
      - &sidecars "(.*/)?(istio-(proxy|init|validation)|linkerd-(proxy|init)|consul-dataplane|kuma-sidecar|daprd|\
        vault-agent(-init)?|cloud-?sql-proxy|otc-container|queue-proxy|kube-rbac-proxy|config-reloader)"

  - {name: otlp, service: service_name, ignore: ["unknown_service.*", *collectors, *sidecars]}
  - {name: otlp-deployment, service: k8s_deployment_name}
  - {name: otlp-pod, service: k8s_pod_name, form: pod}

  - {name: container, service: container, ignore: [*sidecars]}
  - {name: job, service: job, ignore: [*collectors, *sidecars]}
