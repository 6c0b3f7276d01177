# Scrapes a fleet of stations. Merge it into your own Prometheus config.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: edgeinspect
    scrape_interval: 15s
    scheme: https
    tls_config:
      # Each station's /var/lib/edgeinspect/edgeinspect.certificate.pem, joined into one file. A target's name must be
      # the station's host name, or be among its page.names.
      ca_file: edgeinspect-certificates.pem
    basic_auth:
      username: operator
      password_file: edgeinspect-password
    static_configs:
      - targets: ["line1-station:8080", "line2-station:8080"]
