# The parts of a Prometheus configuration that watch gems. See docs/monitoring.md.
# Relative paths start in the folder of this file.
rule_files:
  - gems-alerts.yml

scrape_configs:
  - job_name: gems            # the alerts and the dashboard go by this name
    scheme: https
    authorization:
      credentials_file: gems.token
    tls_config:               # leave this out if gemsd has a certificate from an authority
      ca_file: gems.crt
      server_name: gemsd
    static_configs:
      - targets: ["gems.example.edu:7443"]
