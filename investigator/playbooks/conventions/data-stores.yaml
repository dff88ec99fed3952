# Databases, caches, brokers and their queues. `role` marks each store as shared, since no call graph shows who uses it.
# Files are read in the order of their names, so what a store says of itself comes before what its pod shows.
metrics:
  - name: postgres-exporter
    role: postgres
    labels: &store
      service: [server, target, addr, service, app, job, pod]
      exporter: true
      ranked: true
    signals:
      up: min by ($by) (pg_up{$selector})
      # Applications are refused before the slots that are kept for superusers.
      connection_utilization: >-
        clamp_max(sum by ($by) (pg_stat_database_numbackends{$selector} / on (job, instance) group_left ()
        (max by (job, instance) (pg_settings_max_connections - pg_settings_superuser_reserved_connections)
        or max by (job, instance) (pg_settings_max_connections))), 1)
      deadlocks_rate: sum by ($by) (rate(pg_stat_database_deadlocks{$selector}[$rate]))
      longest_transaction_seconds: max by ($by) (pg_stat_activity_max_tx_duration{$selector})
      replication_lag_seconds: max by ($by) (pg_replication_lag_seconds{$selector})
      restarts: sum by ($by) (changes(pg_postmaster_start_time_seconds{$selector}[$window]))

  - name: postgres-exporter-activity
    role: postgres
    labels: *store
    signals:
      connection_utilization: >-
        sum by ($by) (pg_stat_activity_count{$selector}
        / on (job, instance) group_left () max by (job, instance) (pg_settings_max_connections))

  # Older exporters do not say what a session waits for, and there no wait must not pass for 0.
  - name: postgres-exporter-waits
    role: postgres
    where: wait_event_type!=""
    labels: *store
    signals:
      lock_waits: >-
        sum by ($by) (pg_stat_activity_count{$selector,wait_event_type="Lock"})
        or 0 * sum by ($by) (pg_stat_activity_count{$selector})

  - name: mysqld-exporter
    role: mysql
    labels: *store
    signals:
      up: min by ($by) (mysql_up{$selector})
      connection_utilization: >-
        max by ($by) (mysql_global_status_threads_connected{$selector} / mysql_global_variables_max_connections{$selector})
      rejected_connections_rate: >-
        sum by ($by) (rate(mysql_global_status_connection_errors_total{$selector,error="max_connections"}[$rate]))
      lock_waits: max by ($by) (mysql_global_status_innodb_row_lock_current_waits{$selector})
      restarts: sum by ($by) (resets(mysql_global_status_uptime{$selector}[$window]))

  - name: mongodb-exporter
    role: mongodb
    labels: *store
    signals:
      up: min by ($by) (mongodb_up{$selector})
      connection_utilization: >-
        sum by ($by) (mongodb_ss_connections{$selector,conn_type="current"})
        / sum by ($by) (mongodb_ss_connections{$selector,conn_type=~"current|available"})
      lock_waits: max by ($by) (mongodb_ss_globalLock_currentQueue{$selector,count_type="total"})
      restarts: max by ($by) (resets(mongodb_ss_uptime{$selector}[$window]))

  - name: mongodb-exporter-old
    role: mongodb
    labels: *store
    signals:
      connection_utilization: >-
        sum by ($by) (mongodb_connections{$selector,state="current"})
        / sum by ($by) (mongodb_connections{$selector,state=~"current|available"})
      lock_waits: sum by ($by) (mongodb_mongod_global_lock_current_queue{$selector,type=~"reader|writer"})
      restarts: max by ($by) (resets(mongodb_instance_uptime_seconds{$selector}[$window]))

  - name: redis-exporter
    role: redis
    labels: *store
    signals:
      up: min by ($by) (redis_up{$selector})
      connection_utilization: max by ($by) (redis_connected_clients{$selector} / redis_config_maxclients{$selector})
      rejected_connections_rate: sum by ($by) (rate(redis_rejected_connections_total{$selector}[$rate]))
      memory_bytes: max by ($by) (redis_memory_used_bytes{$selector})
      memory_utilization: max by ($by) (redis_memory_used_bytes{$selector} / (redis_memory_max_bytes{$selector} > 0))
      evictions_rate: sum by ($by) (rate(redis_evicted_keys_total{$selector}[$rate]))
      cpu_cores: >-
        sum by ($by) (rate(redis_cpu_user_seconds_total{$selector}[$rate]) + rate(redis_cpu_sys_seconds_total{$selector}[$rate]))
      latency_mean: >-
        sum by ($by) (rate(redis_commands_duration_seconds_total{$selector}[$rate]))
        / sum by ($by) (rate(redis_commands_total{$selector}[$rate]))
      restarts: sum by ($by) (resets(redis_uptime_in_seconds{$selector}[$window]))

  # The series begins with the first refusal.
  - name: redis-exporter-refusals
    role: redis
    labels: *store
    signals:
      rejected_writes_rate: >-
        sum by ($by) (rate(redis_errors_total{$selector,err="OOM"}[$rate]))
        or 0 * sum by ($by) (redis_uptime_in_seconds{$selector})

  # Only the keys that the exporter is told to check, and of these only the ones that are named like a queue.
  # Celery keeps its tasks' results and its bindings beside its queues.
  - name: redis-queues
    role: redis
    where: key=~"(?i).*(celery|queue).*|bull:.*:wait",key!~"celery-task(set)?-meta-.*|_kombu.*"
    labels: {<<: *store, instance: [key], own_namespace: true}
    signals:
      queued_messages: max by ($by) (redis_key_size{$selector})  # Each replica has the same list.

  # The plugin runs in the broker, so here the target's `up` is the broker's.
  - name: rabbitmq
    role: rabbitmq
    signals:
      connection_utilization: >-
        max by ($by) (rabbitmq_process_open_tcp_sockets{$selector} / (rabbitmq_process_max_tcp_sockets{$selector} > 0))
      memory_bytes: max by ($by) (rabbitmq_process_resident_memory_bytes{$selector})
      memory_utilization: >-
        max by ($by) (rabbitmq_process_resident_memory_bytes{$selector} / rabbitmq_resident_memory_limit_bytes{$selector})
      disk_alarm: max by ($by) (rabbitmq_alarms_free_disk_space_watermark{$selector})
      memory_alarm: max by ($by) (rabbitmq_alarms_memory_used_watermark{$selector})
      restarts: sum by ($by) (resets(rabbitmq_erlang_uptime_seconds{$selector}[$window]))

  - name: rabbitmq-queues-detailed
    role: rabbitmq
    labels: &queues {instance: [queue], node: [], own_namespace: true}
    signals:
      queued_messages: sum by ($by) (rabbitmq_detailed_queue_messages_ready{$selector})
      queue_consumers: sum by ($by) (rabbitmq_detailed_queue_consumers{$selector})

  # By default these are sums over all queues. A separate exporter, whose `cluster` is the broker's, adds `durable`.
  - name: rabbitmq-queues
    role: rabbitmq
    where: durable=""
    labels: *queues
    signals:
      queued_messages: sum by ($by) (rabbitmq_queue_messages_ready{$selector})
      queue_consumers: sum by ($by) (rabbitmq_queue_consumers{$selector})

  - name: celery-exporter
    labels: {service: [service, app, job, pod], instance: [queue_name], node: [], own_namespace: true, exporter: true}
    signals:
      queued_messages: max by ($by) (celery_queue_length{$selector})
      queue_consumers: max by ($by) (celery_active_worker_count{$selector})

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
