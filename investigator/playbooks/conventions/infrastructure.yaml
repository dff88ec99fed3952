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

  - name: postgres-exporter
    role: postgres
    labels: &store
      service: [server, target, addr, service, app, job, pod]
      exporter: true
      ranked: true
    signals:
      up: min by ($by) (pg_up{$selector})
      connection_utilization: >-
        sum by ($by) (pg_stat_database_numbackends{$selector}
        / on (job, instance) group_left () max by (job, instance) (pg_settings_max_connections))
      deadlocks_rate: sum by ($by) (rate(pg_stat_database_deadlocks{$selector}[$rate]))
      longest_transaction_seconds: max by ($by) (pg_stat_activity_max_tx_duration{$selector})
      replication_lag_seconds: max by ($by) (pg_replication_lag_seconds{$selector})

  - name: postgres-exporter-activity
    role: postgres
    labels: *store
    signals:
      connection_utilization: >-
        sum by ($by) (pg_stat_activity_count{$selector}
        / on (job, instance) group_left () max by (job, instance) (pg_settings_max_connections))

  - name: redis-exporter
    role: redis
    labels: *store
    signals:
      up: min by ($by) (redis_up{$selector})
      connection_utilization: max by ($by) (redis_connected_clients{$selector} / redis_config_maxclients{$selector})
      rejected_connections_rate: sum by ($by) (rate(redis_rejected_connections_total{$selector}[$rate]))
      memory_utilization: max by ($by) (redis_memory_used_bytes{$selector} / (redis_memory_max_bytes{$selector} > 0))
      evictions_rate: sum by ($by) (rate(redis_evicted_keys_total{$selector}[$rate]))
      latency_mean: >-
        sum by ($by) (rate(redis_commands_duration_seconds_total{$selector}[$rate]))
        / sum by ($by) (rate(redis_commands_total{$selector}[$rate]))

  - name: kafka-exporter
    role: kafka
    labels: *store
    signals:
      missing_brokers: max by ($by) (max_over_time(kafka_brokers{$selector}[$window]) - kafka_brokers{$selector})
      under_replicated_partitions: sum by ($by) (kafka_topic_partition_under_replicated_partition{$selector})

  # A group is most often named after its service. If not, an alias joins them.
  - name: kafka-consumers
    labels:
      service: [consumergroup]
      namespace: []
      instance: []
      node: []
    signals:
      consumer_lag: sum by ($by) (kafka_consumergroup_lag{$selector} >= 0)
