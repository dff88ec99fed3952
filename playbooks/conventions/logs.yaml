# Where Elasticsearch and OpenSearch hold each part of a log line: the Elastic Common Schema first,
# then the layout that the OpenTelemetry Collector writes.
logs:
  - name: ecs
    time: "@timestamp"
    message: [message, body.text]
    level: [log.level, severity_text]
    level_number: [severity_number]
    trace_id: [trace.id, trace_id]
    span_id: [span.id, span_id]
    resource:
      service.name: [service.name, resource.attributes.service.name]
      service.instance.id: [service.node.name, resource.attributes.service.instance.id]
      service.version: [service.version, resource.attributes.service.version]
      k8s.pod.name: [kubernetes.pod.name, resource.attributes.k8s.pod.name]
      k8s.namespace.name: [kubernetes.namespace, orchestrator.namespace, resource.attributes.k8s.namespace.name]
      k8s.cluster.name: [orchestrator.cluster.name, resource.attributes.k8s.cluster.name]
      k8s.node.name: [kubernetes.node.name, resource.attributes.k8s.node.name]
    attributes:
      exception.type: [error.type, attributes.exception.type]
      exception.message: [error.message, attributes.exception.message]
      exception.stacktrace: [error.stack_trace, attributes.exception.stacktrace]
