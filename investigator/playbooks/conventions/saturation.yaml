# What a service runs out of: workers, pooled connections, heap and disk. A limit of 0 or less means that there is none.
metrics:
  - name: tomcat-threads
    signals:
      worker_utilization: >-
        max by ($by) (tomcat_threads_busy_threads{$selector} / (tomcat_threads_config_max_threads{$selector} > 0))

  - name: jetty-threads
    signals:
      worker_utilization: max by ($by) (jetty_threads_busy{$selector} / (jetty_threads_config_max{$selector} > 0))

  - name: puma-threads
    signals:
      worker_utilization: >-
        1 - sum by ($by) (puma_pool_capacity{$selector}) / (sum by ($by) (puma_max_threads{$selector}) > 0)

  # These know no limit, so it shows only as a level that they stop at.
  - name: opentelemetry-in-flight
    signals:
      requests_in_flight: sum by ($by) (http_server_active_requests{$selector})

  - name: django-in-flight
    signals:
      requests_in_flight: >-
        sum by ($by) (django_http_requests_before_middlewares_total{$selector}
        - django_http_responses_before_middlewares_total{$selector})

  - name: fastapi-in-flight
    signals:
      requests_in_flight: sum by ($by) (http_requests_inprogress{$selector})

  - name: hikari
    signals:
      pool_utilization: max by ($by) (hikaricp_connections_active{$selector} / (hikaricp_connections_max{$selector} > 0))
      pool_waiters: sum by ($by) (hikaricp_connections_pending{$selector})

  - name: opentelemetry-pools
    signals:
      pool_utilization: >-
        max by ($by) (db_client_connection_count{$selector,db_client_connection_state="used"}
        / ignoring (db_client_connection_state) (db_client_connection_max{$selector} > 0))
      pool_waiters: sum by ($by) (db_client_connection_pending_requests{$selector})

  - name: opentelemetry-pools-old
    signals:
      pool_utilization: >-
        max by ($by) (db_client_connections_usage{$selector,state="used"}
        / ignoring (state) (db_client_connections_max{$selector} > 0))
      pool_waiters: sum by ($by) (db_client_connections_pending_requests{$selector})

  - name: go-sql
    signals:
      pool_utilization: max by ($by) (go_sql_in_use_connections{$selector} / (go_sql_max_open_connections{$selector} > 0))

  # A heap fills between collections, so only what is left after one counts. That is 0 until the first.
  # The "Cycles" of ZGC and Shenandoah run beside the application, and pause nothing.
  - name: micrometer-jvm
    signals:
      heap_utilization: max by ($by) ((jvm_gc_live_data_size_bytes{$selector} > 0) / (jvm_gc_max_data_size_bytes{$selector} > 0))
      gc_time_ratio: sum by ($by) (rate(jvm_gc_pause_seconds_sum{$selector}[$rate]))

  - name: opentelemetry-jvm
    signals:
      heap_utilization: >-
        max by ($by) ((jvm_memory_used_after_last_gc_bytes{$selector,jvm_memory_pool_name=~".*(Old|Tenured).*|ZHeap|Shenandoah"} > 0)
        / (jvm_memory_limit_bytes{$selector} > 0))
      gc_time_ratio: sum by ($by) (rate(jvm_gc_duration_seconds_sum{$selector,jvm_gc_name!~".*Cycles"}[$rate]))

  - name: prometheus-jvm
    signals:
      heap_utilization: >-
        max by ($by) ((jvm_memory_pool_collection_used_bytes{$selector,pool=~".*(Old|Tenured).*|ZHeap|Shenandoah"} > 0)
        / (jvm_memory_pool_max_bytes{$selector} > 0))
      gc_time_ratio: sum by ($by) (rate(jvm_gc_collection_seconds_sum{$selector,gc!~".*Cycles"}[$rate]))

  # Only what is out of space or inodes, since a job covers every host. The instance becomes "HOST:PORT MOUNT".
  # In Kubernetes, the nodes' and volumes' state says this.
  - name: node-exporter-disks
    where: namespace="",kubernetes_namespace=""
    signals:
      filesystem_utilization: >-
        max by ($by) (label_join(
        (1 - node_filesystem_avail_bytes{$selector} / node_filesystem_size_bytes{$selector} >= 0.98
        or 1 - node_filesystem_files_free{$selector} / node_filesystem_files{$selector} >= 0.98)
        unless node_filesystem_readonly{$selector} == 1, "instance", " ", "instance", "mountpoint"))
