description: The tax service's rate table
when:
  services: [billing]
  findings: [errors]
hypotheses:
  - claim: $service has no tax rate for a country
    kind: code
    probes:
      - {probe: finding, checks: [own_errors], matching: "KeyError: '[A-Z]{2}'", found: 6}
    advice: Add the country to the rate table of $service.
    runbook: https://wiki.example.com/tax
