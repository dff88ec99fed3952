description: A setting or flag that is missing, wrong or just changed
when:
  findings:
    [own_errors, error_log, rejections, database_errors, restarts, down, errors, bad_reload, denied_calls, short_timeout]
runbook: https://sre.google/workbook/configuration-design/
hypotheses:
  - claim: $service's setting ${setting|that the error names} is missing or wrong
    kind: config
    probes:
      - probe: finding
        checks: [own_errors, error_log]
        error: >-
          \b(?:setting|environment variable|env var|property|placeholder|config(?:uration)?(?: key| option| value)?)
          \W{0,2}(?P<setting>(?-i:[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+)|[a-z][\w-]*(?:[._][\w-]+)+)
        found: 7
    advice: Put ${setting|the setting} of $service back to its last good value.
    prevent: >-
      Have $service validate ${setting|its settings} as it starts, so that a bad value stops the rollout before it takes
      traffic.

  - claim: Its key for an outside host is wrong, or no longer valid
    kind: config
    alongside: true
    probes:
      - {probe: finding, checks: [denied_calls], found: 7}
    advice: >-
      If $service restarted or changed shortly before $onset, compare its key with the one that it had. If not, check
      whether the key expired or was revoked, and then the host's status page.
    prevent: >-
      Have $service try its keys as it starts, so that a wrong one stops the rollout, and rotate each before it expires.

  - claim: Its timeout for a call is too short
    kind: config
    alongside: true
    probes:
      - {probe: finding, checks: [short_timeout], found: 7}
    advice: Compare the timeouts of $service with those that it had before $onset, and check their units.
    prevent: Set each timeout of $service well above the slowest usual answer of the callee.

  - claim: A setting or flag that was just changed is at fault
    kind: config
    probes:
      - {probe: change, types: [config, flag, reload], found: 5.5}
    prevent: >-
      Roll out the settings and flags of $service in stages, as with code, and revert them automatically when errors
      rise.
