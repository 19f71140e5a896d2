# docker compose up --build
# More workers: docker compose up -d --scale inference=2 --scale ingest=2
# Cameras go in deploy/oddframe.yml, and their passwords in .env. See docs/deployment.md.
name: oddframe

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-role: &role
  <<: *confined
  build: .
  init: true
  restart: unless-stopped
  # The name of the machine itself, for a recorder or a broker that runs on it.
  extra_hosts: ["host.docker.internal:host-gateway"]
  env_file:
    - path: .env
      required: false
  environment:
    ODDFRAME_CONFIG: /etc/oddframe/oddframe.yml
    ODDFRAME_REDIS: redis://redis:6379
    ODDFRAME_REDIS_PASSWORD_FILE: /secrets/redis/password
    ODDFRAME_TOKEN_FILE: /secrets/admin/token
    ODDFRAME_METRICS_TOKEN_FILE: /secrets/metrics/token
  depends_on: &prepared
    config:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

x-mounts:
  - &deploy ./deploy:/deploy:ro
  - &config config:/etc/oddframe:ro
  - &admin-secret admin-secret:/secrets/admin:ro
  - &metrics-secret metrics-secret:/secrets/metrics:ro
  - &redis-secret redis-secret:/secrets/redis:ro

services:
  # Generates the tokens and the passwords on the first start, and exits.
  secrets:
    <<: *confined
    build: .
    network_mode: none
    command:
      - python
      - -m
      - oddframe.service.config.provision
      - /secrets/admin/token
      - /secrets/metrics/token
      - /secrets/redis/password
      - /secrets/grafana/password
    volumes:
      - admin-secret:/secrets/admin
      - metrics-secret:/secrets/metrics
      - redis-secret:/secrets/redis
      - grafana-secret:/secrets/grafana

  # Lets the roles read files in deploy/ that only their owner on the host may read, and exits.
  # It alone runs as root, with no network and one capability.
  config:
    <<: *confined
    build: .
    network_mode: none
    user: "0:10001"
    cap_add: [DAC_OVERRIDE]
    command: [python, -m, oddframe.service.config.sharing, /deploy, /etc/oddframe]
    volumes: [*deploy, "config:/etc/oddframe"]

  # No persistence: clips would write hundreds of GB a day, and Redis has no only copy of anything.
  # When full it evicts keys that expire, such as clips, and never alert events.
  redis:
    <<: *confined
    image: redis:7.2-alpine
    user: redis
    restart: unless-stopped
    command:
      - sh
      - -ec
      - |
        password=$$(cat /secrets/redis/password)
        exec redis-server - <<END
        port 6379
        bind 0.0.0.0
        requirepass $$password
        save ""
        appendonly no
        maxmemory 512mb
        maxmemory-policy volatile-lru
        END
    healthcheck:
      test:
        - CMD-SHELL
        - REDISCLI_AUTH=$$(cat /secrets/redis/password) redis-cli -p 6379 ping | grep PONG
      interval: 5s
    volumes: [*redis-secret]
    depends_on: &after-secrets
      secrets:
        condition: service_completed_successfully

  api:
    <<: *role
    command: [oddframe, serve, --role, api]
    ports: ["127.0.0.1:8000:8000"]
    volumes: [*deploy, *config, *admin-secret, *metrics-secret, *redis-secret, "data:/data"]

  # The workers publish no port and have no container_name, so they can be scaled. Replicas may
  # share `learned` and `models`.
  inference:
    <<: *role
    command: [oddframe, serve, --role, inference]
    volumes:
      - *deploy
      - *config
      - *admin-secret
      - *metrics-secret
      - *redis-secret
      - learned:/data
      - models:/cache
    # Compose stops in reverse, so the API is still there for the alerts that close at shutdown.
    depends_on:
      <<: *prepared
      api:
        condition: service_started

  ingest:
    <<: *role
    command: [oddframe, serve, --role, ingest]
    volumes: [*deploy, *config, *admin-secret, *metrics-secret, *redis-secret]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", *metrics-secret, "prometheus:/prometheus"]
    depends_on: *after-secrets

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/grafana/password
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/oddframe.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana-secret:/secrets/grafana:ro
      - grafana:/var/lib/grafana
    depends_on: *after-secrets

volumes:
  config:
  admin-secret:
  grafana-secret:
  metrics-secret:
  redis-secret:
  data:
  learned:
  models:
  prometheus:
  grafana:
