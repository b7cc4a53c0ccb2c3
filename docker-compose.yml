name: undula

x-build: &build
  context: .
  dockerfile: docker/Dockerfile

x-locked-down: &locked-down
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  undula:
    <<: *locked-down
    build:
      <<: *build
      args:
        BASE: ${UNDULA_BASE:-python:3.12-slim}
    image: undula
    pull_policy: build
    ports: ["${UNDULA_PUBLISH:-127.0.0.1:8000}:8000"]
    environment:
      UNDULA_API_KEY: ${UNDULA_API_KEY:-}
      UNDULA_ALLOWED_HOSTS: undula,${UNDULA_ALLOWED_HOSTS:-} # the first is how Prometheus names it
      UNDULA_ALLOWED_ORIGINS: ${UNDULA_ALLOWED_ORIGINS:-}
      UNDULA_MODELS: ${UNDULA_MODELS:-} # /bundles serves what you have trained
      UNDULA_WORKERS: ${UNDULA_WORKERS:-}
    volumes: ["./bundles:/bundles:ro"]
    stop_grace_period: 30s
    restart: unless-stopped

  train:
    <<: *locked-down
    profiles: [train]
    build:
      <<: *build
      args:
        BASE: ${UNDULA_BASE:-python:3.12-slim}
        EXTRAS: train
    image: undula-train
    pull_policy: build
    user: ${UNDULA_USER:-1000:1000} # whoever owns ./bundles
    working_dir: /work
    volumes: ["./data:/work/data:ro", "./bundles:/work/bundles"]
    entrypoint: [undula, train]
    command: [classifier, --out, bundles/shapes]
    healthcheck:
      disable: true

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    configs:
      - source: prometheus
        target: /etc/prometheus/prometheus.yml
    volumes:
      - ./docker/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/undula.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./docker/grafana/datasource.yml:/etc/grafana/provisioning/datasources/undula.yml:ro
      - ./docker/grafana/provider.yml:/etc/grafana/provisioning/dashboards/undula.yml:ro
      - ./docker/grafana/undula.json:/etc/grafana/dashboards/undula.json:ro

configs:
  prometheus:
    # Inline, so that it can carry the key.
    content: |
      global: {evaluation_interval: 5s}
      rule_files: [/etc/prometheus/alerts.yml]
      scrape_configs:
        - job_name: undula
          scrape_interval: 5s
          authorization:
            credentials: |-
              ${UNDULA_API_KEY:-none}
          static_configs:
            - targets: ["undula:8000"]
