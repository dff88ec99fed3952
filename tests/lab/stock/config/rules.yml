# Rules as teams write them, with seconds where they would have minutes.
# Those on a cause wait longer than those on a symptom, so that a symptom is what pages, where there is one.
groups:
  - name: storefront-slo
    rules:
      - record: slo:sli_error:ratio_rate5s
        expr: |
          sum(rate(http_request_duration_seconds_count{job="storefront", status_code=~"5..", path!="/healthz"}[5s]))
          /
          sum(rate(http_request_duration_seconds_count{job="storefront", path!="/healthz"}[5s]))
        labels: &slo
          sloth_id: storefront-availability
          sloth_service: storefront
          sloth_slo: availability
      - record: slo:sli_error:ratio_rate20s
        expr: |
          sum(rate(http_request_duration_seconds_count{job="storefront", status_code=~"5..", path!="/healthz"}[20s]))
          /
          sum(rate(http_request_duration_seconds_count{job="storefront", path!="/healthz"}[20s]))
        labels: *slo
      - alert: ErrorBudgetBurn
        expr: |
          slo:sli_error:ratio_rate5s{sloth_id="storefront-availability"} > (6 * 0.02)
          and
          slo:sli_error:ratio_rate20s{sloth_id="storefront-availability"} > (6 * 0.02)
        for: 3s
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.sloth_service }} is burning its {{ $labels.sloth_slo }} error budget too fast"

  - name: services
    rules:
      - alert: HAProxyHighHttp5xxErrorRate
        expr: |
          sum by (proxy) (rate(haproxy_backend_http_responses_total{code="5xx"}[10s]))
          /
          sum by (proxy) (rate(haproxy_backend_http_responses_total[10s]))
          > 0.15
        for: 10s
        labels:
          severity: critical
        annotations:
          summary: Many responses of the backend {{ $labels.proxy }} are 5xx
      - alert: StorefrontHighLatency
        expr: |
          histogram_quantile(0.9, sum by (job, le) (rate(http_request_duration_seconds_bucket{job="storefront"}[10s]))) > 1.5
        for: 5s
        labels:
          severity: critical
        annotations:
          summary: The storefront's p90 latency is {{ $value | humanizeDuration }}
      - alert: CatalogHighLatency
        expr: |
          histogram_quantile(0.75, sum by (job, le) (rate(http_request_duration_highr_seconds_bucket[10s]))) > 0.1
        for: 8s
        labels:
          severity: warning
        annotations:
          summary: The catalog is slow
      - alert: DjangoSlowView
        expr: |
          histogram_quantile(0.5,
            sum by (job, view, le) (rate(django_http_requests_latency_seconds_by_view_method_bucket[10s]))
          ) > 0.25
        for: 10s
        labels:
          severity: warning
        annotations:
          summary: The view {{ $labels.view }} is slow
      - alert: CeleryQueueBacklog
        expr: redis_key_size{key="celery"} > 25
        for: 3s
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} tasks are waiting in the queue {{ $labels.key }}"
      - alert: HighMemoryUsage
        expr: process_resident_memory_bytes{job=~"catalog|orders"} > 300 * 1024 * 1024
        for: 3s
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.job }} uses {{ $value | humanize1024 }}B"
      - alert: HighRequestRate
        expr: sum by (proxy) (rate(haproxy_frontend_http_requests_total{proxy="www"}[10s])) > 14
        for: 5s
        labels:
          severity: warning
        annotations:
          summary: The site gets {{ $value | humanize }} requests a second
      # The standing errors fire this one several times a minute.
      - alert: StorefrontErrors
        expr: sum by (job) (increase(http_request_duration_seconds_count{job="storefront", status_code=~"5.."}[5s])) > 0
        labels:
          severity: info
        annotations:
          summary: The storefront is returning errors

  - name: infrastructure
    rules:
      - alert: InstanceDown
        expr: up == 0
        for: 25s
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.job }} is down"
      - alert: BlackboxProbeFailed
        expr: probe_success == 0
        for: 25s
        labels:
          severity: critical
        annotations:
          summary: The probe of {{ $labels.instance }} fails
      - alert: RedisDown
        expr: redis_up == 0
        for: 25s
        labels:
          severity: critical
        annotations:
          summary: Redis is down
      - alert: PostgresqlTooManyConnections
        expr: sum by (instance) (pg_stat_activity_count) > 0.8 * min by (instance) (pg_settings_max_connections)
        for: 25s
        labels:
          severity: warning
        annotations:
          summary: PostgreSQL has {{ $value }} connections
      - alert: HostOutOfDiskSpace
        expr: node_filesystem_avail_bytes / node_filesystem_size_bytes < 0.1
        for: 25s
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.mountpoint }} on {{ $labels.instance }} is almost full"
