# PromQL for each signal of a recording, in the recording's units.
#   $selector  label matchers for the services asked about
#   $by        the labels that identify one instance
#   $rate      the range for rates
#   $window    the whole window under investigation
metrics:
  - name: opentelemetry-http
    service_label: job
    instance_label: instance
    signals:
      request_rate: sum by ($by) (rate(http_server_request_duration_seconds_count{$selector}[$rate]))
      # A service that has never failed has no 5xx series, and its ratio must be 0 rather than absent.
      error_ratio: >-
        (sum by ($by) (rate(http_server_request_duration_seconds_count{$selector,http_response_status_code=~"5.."}[$rate]))
        or 0 * sum by ($by) (rate(http_server_request_duration_seconds_count{$selector}[$rate])))
        / sum by ($by) (rate(http_server_request_duration_seconds_count{$selector}[$rate]))
      rejected_ratio: >-
        (sum by ($by) (rate(http_server_request_duration_seconds_count{$selector,http_response_status_code=~"4.."}[$rate]))
        or 0 * sum by ($by) (rate(http_server_request_duration_seconds_count{$selector}[$rate])))
        / sum by ($by) (rate(http_server_request_duration_seconds_count{$selector}[$rate]))
      latency_mean: >-
        sum by ($by) (rate(http_server_request_duration_seconds_sum{$selector}[$rate]))
        / sum by ($by) (rate(http_server_request_duration_seconds_count{$selector}[$rate]))
      latency_p90: >-
        histogram_quantile(0.9, sum by (le, $by) (rate(http_server_request_duration_seconds_bucket{$selector}[$rate])))
      client_latency_p90: >-
        histogram_quantile(0.9, sum by (le, $by) (rate(http_client_request_duration_seconds_bucket{$selector}[$rate])))

  - name: prometheus-client-process
    service_label: job
    instance_label: instance
    signals:
      up: min by ($by) (up{$selector})
      cpu_cores: sum by ($by) (rate(process_cpu_seconds_total{$selector}[$rate]))
      memory_bytes: sum by ($by) (process_resident_memory_bytes{$selector})
      restarts: sum by ($by) (changes(process_start_time_seconds{$selector}[$window]))
