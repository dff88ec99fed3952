workers: 1
log_format: text
playbooks: playbooks
aliases:
  billing: [billing-api]
alerts:
  max_waiting: 100
retention:
  recordings_per_incident: 5
investigation:
  confidence_threshold: 0.7
  max_probes: 40
rollback:
  enabled: true
  workloads: [shop/billing]
  url: https://investigator.example.com
