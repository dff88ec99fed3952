# When a program last loaded its configuration, in epoch seconds. A step in a signal named `*reloaded_at` is a change.
# Any `*_config_last_reload_success_timestamp_seconds` is read without being listed here.
metrics:
  - name: reloads
    signals:
      # A reload starts a new worker, and this is the worker's start.
      haproxy_reloaded_at: max by ($by) (haproxy_process_start_time_seconds{$selector})
      traefik_reloaded_at: max by ($by) (traefik_config_last_reload_success{$selector})

  - name: ingress-nginx-reloads
    labels:
      service: [controller_pod]
      namespace: [controller_namespace]
      instance: [controller_pod]
      own_namespace: true
    signals:
      reloaded_at: max by ($by) (nginx_ingress_controller_config_last_reload_successful_timestamp_seconds{$selector})
