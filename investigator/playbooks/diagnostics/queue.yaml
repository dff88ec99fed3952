description: A backlog that its consumers cannot keep up with
when:
  findings: [backlog, stalled_consumer, other_series]
runbook: https://sre.google/sre-book/addressing-cascading-failures/
hypotheses:
  - claim: $service has stopped taking messages from ${queue|its queue}
    probes:
      - {probe: finding, checks: [stalled_consumer], found: 7}
    advice: Check that $service is running. If it is, dump its threads to see what it waits for, then restart it.
    prevent: >-
      Put a time limit on each message that $service handles, and restart it automatically when it stops polling.

  - claim: A backlog is growing at $service (${signal|seen in its traces})
    probes:
      - {probe: finding, checks: [backlog], found: 6, implicates: 1}
      - probe: finding
        checks: [other_series]
        moved:
          - signal: 'consumer\w*lag|(^|[_ ])lag\b|backlog|queue\w*(depth|length|size)|messages_ready|queued_messages|oldest\w*age'
            direction: rose
        found: 6
        # A backlog is as often another service's trouble, piling up.
        implicates: 1
    advice: Find whether $service's consumers stopped, slowed or get more messages, and add consumers in the last case.
    children:
      - claim: Its consumers keep failing, perhaps on one message
        probes:
          - {probe: finding, checks: [own_errors, error_log], found: 5}
        advice: Move the message that $service fails on to a dead-letter queue.
        prevent: >-
          Cap the attempts that $service makes on a message, and then send it to a dead-letter queue automatically.
      - claim: Its consumers are down
        probes:
          - {probe: finding, checks: [restarts, down, silent], found: 6}
        advice: Bring $service's consumers back up, and watch the backlog drain.
        prevent: Run several consumers of $service on separate nodes, and restart any that stops polling.
      - claim: Its consumers have slowed
        probes:
          - {probe: finding, checks: [own_time, database_time, latency, cpu_limit], found: 4}
        prevent: >-
          Put a timeout on each step that $service takes for a message, and keep enough consumers to drain a backlog at
          peak traffic.
      - claim: Its consumers keep rebalancing
        probes:
          - {probe: log_search, phrases: [rebalance, rebalancing, max.poll.interval], found: 6, absent: -2}
        advice: Raise $service's poll interval or lower its batch size, so that consumers stay in their group.
        prevent: >-
          Size the batches of $service to finish well within max.poll.interval.ms, and use static membership or
          cooperative rebalancing.
      - claim: More messages come in
        probes:
          - {probe: finding, checks: [traffic], found: 4.5}
        advice: Add consumers to $service, or slow its producers.
        prevent: >-
          Scale the consumers of $service on their backlog, with enough partitions for the peak, and limit the rate of
          bulk producers.
