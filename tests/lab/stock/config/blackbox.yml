modules:
  http_2xx:
    prober: http
    http:
      preferred_ip_protocol: ip4
