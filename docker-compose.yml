# docker compose up --build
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
  env_file:
    - path: .env
      required: false
  environment:
    ODDFRAME_CONFIG: /etc/oddframe/oddframe.yml
    ODDFRAME_REDIS: redis://redis:6379
    ODDFRAME_REDIS_PASSWORD_FILE: /secrets/redis/password
    ODDFRAME_TOKEN_FILE: /secrets/admin/token
    ODDFRAME_METRICS_TOKEN_FILE: /secrets/metrics/token
  depends_on:
    redis:
      condition: service_healthy

x-mounts:
  - &config ./deploy:/etc/oddframe:ro
  - &admin-secret admin-secret:/secrets/admin:ro
  - &metrics-secret metrics-secret:/secrets/metrics:ro
  - &redis-secret redis-secret:/secrets/redis:ro

services:
  # Generates the tokens and the Redis password on the first start, and exits.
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
    volumes:
      - admin-secret:/secrets/admin
      - metrics-secret:/secrets/metrics
      - redis-secret:/secrets/redis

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
    volumes: [*config, *admin-secret, *metrics-secret, *redis-secret, "data:/data"]

  inference:
    <<: *role
    command: [oddframe, serve, --role, inference]
    volumes:
      [*config, *admin-secret, *metrics-secret, *redis-secret, "learned:/data", "models:/cache"]
    # Compose stops in reverse, so the API is still there for the alerts that close at shutdown.
    depends_on: [api]

  ingest:
    <<: *role
    command: [oddframe, serve, --role, ingest]
    volumes: [*config, *admin-secret, *metrics-secret, *redis-secret]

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

volumes:
  admin-secret:
  metrics-secret:
  redis-secret:
  data:
  learned:
  models:
  prometheus:
