# Where Elasticsearch and OpenSearch hold each part of a log line. A layout needs only `name` and `message`.
# Each part is one field or a list. All layouts are read together, and the first field that a line has wins.
#
#   indices         searched when `elasticsearch.index` is not set
#   time            a date field; @timestamp unless given
#   order           a number or a finer time that orders the lines of one moment
#   message         the text, which may itself be JSON or logfmt; message_object where that is stored as an object
#   level           a level's name; level_number for OpenTelemetry's severity number
#   span_event      marks a document with no text as a span's event, which is not a line
#   service         the service's own name. Without one it is `app`, else the workload of `pod`, else `container`
#   sidecars        names of containers that are never a service, beside well-known ones such as istio-proxy
#   resource, attributes    further OpenTelemetry attributes, and their fields. Each of `attributes` marks an error
#   request         the attributes of an access line that was parsed before it was stored, and their fields
logs:
  - name: fluent-bit
    indices: [fluent-bit*, logstash-*]
    order: time
    # With merge_log on, `log` is still there unless keep_log is off. The others are keys that it merges in.
    message: [log, message, msg]
    message_object: log_processed
    level: [log.level, level, severity, levelname, log_level, log_processed.level]
    trace_id: [trace.id, trace_id, traceId, log_processed.trace_id]
    span_id: [span_id, spanId]
    app:
      - kubernetes.labels.app.kubernetes.io/name
      - kubernetes.labels.app_kubernetes_io/name # With replace_dots on, and from Filebeat.
      - kubernetes.labels.app
    pod: kubernetes.pod_name
    container: kubernetes.container_name
    namespace: kubernetes.namespace_name
    cluster: [kubernetes.cluster_name, cluster_name]
    resource:
      k8s.node.name: kubernetes.host
      log.iostream: stream
    attributes:
      exception.type: [err.type, error_type]
      exception.message: [err.message, error_message]
      exception.stacktrace: [stack_trace, stacktrace, exc_info, exception, err.stack, error_stack_trace]

  - name: ecs
    indices: [logs-*, filebeat-*]
    order: log.offset
    message: message
    level: log.level
    trace_id: trace.id
    span_id: span.id
    service: service.name
    pod: kubernetes.pod.name
    container: kubernetes.container.name
    namespace: [kubernetes.namespace, orchestrator.namespace]
    cluster: orchestrator.cluster.name
    resource:
      service.instance.id: service.node.name
      service.version: service.version
      k8s.node.name: kubernetes.node.name
    attributes:
      exception.type: error.type
      exception.message: error.message
      exception.stacktrace: error.stack_trace
    request:
      http.response.status_code: http.response.status_code
      http.request.method: http.request.method
      url.path: [url.path, url.original]
      url.full: url.full
      event.duration: event.duration

  # The OpenTelemetry Collector's Elasticsearch exporter.
  - name: otel
    indices: logs-*
    message: body.text
    message_object: [body.structured, body.flattened]
    level: severity_text
    level_number: severity_number
    trace_id: trace_id
    span_id: span_id
    span_event: [event_name, attributes.event.name]
    service: resource.attributes.service.name
    app: [resource.attributes.k8s.pod.label.app.kubernetes.io/name, resource.attributes.k8s.deployment.name]
    pod: resource.attributes.k8s.pod.name
    container: resource.attributes.k8s.container.name
    namespace: [resource.attributes.k8s.namespace.name, resource.attributes.service.namespace]
    cluster: resource.attributes.k8s.cluster.name
    resource:
      service.namespace: resource.attributes.service.namespace
      service.instance.id: resource.attributes.service.instance.id
      service.version: resource.attributes.service.version
      k8s.node.name: resource.attributes.k8s.node.name
    attributes: &otel-exception
      exception.type: attributes.exception.type
      exception.message: attributes.exception.message
      exception.stacktrace: attributes.exception.stacktrace
    request: &otel-request
      http.response.status_code: attributes.http.response.status_code
      http.request.method: attributes.http.request.method
      url.path: attributes.url.path
      url.full: attributes.url.full

  # The Collector's OpenSearch exporter.
  - name: ss4o
    indices: ss4o_logs-*
    message: body
    level: severity.text
    level_number: severity.number
    trace_id: traceId
    span_id: spanId
    service: resource.service.name
    app: resource.k8s.deployment.name
    pod: resource.k8s.pod.name
    container: resource.k8s.container.name
    namespace: [resource.k8s.namespace.name, resource.service.namespace]
    cluster: resource.k8s.cluster.name
    resource:
      service.namespace: resource.service.namespace
      service.instance.id: resource.service.instance.id
      service.version: resource.service.version
      k8s.node.name: resource.k8s.node.name
    attributes: *otel-exception
    request: *otel-request
