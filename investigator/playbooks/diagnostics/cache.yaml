description: A cache that is slow, failing, full or cold
when:
  findings: [database_time, database_errors, own_errors, error_log, other_series, latency, flow]
runbook: https://redis.io/docs/latest/operate/oss_and_stack/management/optimization/latency/
hypotheses:
  - claim: $service's cache is slow, in ${operation|its calls}
    kind: database
    probes:
      - {probe: trace_comparison, shows: slower, among: cache, found: 6}
    advice: Look in the cache's slow log for a command that blocks it, and check its CPU and memory.
    prevent: >-
      Replace the cache commands of $service that walk many keys, such as KEYS, with bounded ones, and give
      ${operation|its calls} a short timeout.
    children:
      - claim: Redis is held up by ${command|a slow command}
        probes:
          - {probe: slow_commands, found: 6, absent: -2}
        advice: Find who sends ${command|it}, with SLOWLOG GET, and stop it or have it work on fewer keys at a time.

  - claim: $service's cache is full
    kind: database
    probes:
      - {probe: finding, checks: [database_errors, own_errors, error_log], error: OOM command not allowed|maxmemory, found: 7.5}
      - {probe: finding, checks: [other_series], moved: [{signal: evict, direction: rose}], found: 4}
    advice: Give the cache more memory, or find the keys that have grown since $onset.
    prevent: >-
      Give every key that $service writes an expiry, and size the cache's maxmemory and eviction policy for its working
      set.

  - claim: $service's Redis refuses writes, since it cannot save to its disk
    kind: database
    probes:
      - {probe: finding, checks: [database_errors, own_errors, error_log], error: '\bMISCONF\b', found: 9}
    advice: Read in the log of Redis why it cannot save, and check its disk. Do not restart it, or it loses what is unsaved.
    prevent: Alert on the free space of Redis's disk, and on a failed save (rdb_last_bgsave_status, aof_last_write_status).

  - claim: $service cannot use its cache
    kind: database
    probes:
      - probe: finding
        checks: [database_errors, own_errors, error_log]
        error: (redis|jedis|lettuce|memcache|valkey).{0,80}(connect|timed? ?out|READONLY|CLUSTERDOWN|LOADING)
        found: 6
    advice: Check that the cache is up, and whether it failed over around $onset.
    prevent: >-
      Have $service reconnect after a cache failover and serve without the cache meanwhile. Rehearse a failover to prove
      it.

  - claim: $service's requests miss its cache
    kind: database
    probes:
      - probe: finding
        checks: [other_series]
        moved:
          - {signal: '(cache|keyspace).*hit', direction: fell}
          - {signal: '(cache|keyspace).*miss', direction: rose}
        found: 6
      - {probe: trace_comparison, shows: cache_misses, among: database, found: 6}
    advice: Check whether the cache was flushed or restarted, or its keys changed. Shield the database while it warms.
    prevent: >-
      Have $service merge concurrent misses for a key and spread its expiries, and warm the cache before a change of
      keys takes traffic.
