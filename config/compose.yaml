# Two nodes on PostgreSQL. See docs/production.md.
#
# It reads gateway.toml from this folder, with database.url = "env:DATABASE_URL" and no secret in it,
# and the secrets from .env beside it. POSTGRES_PASSWORD goes into a URL, so use letters and digits.
name: gateway

x-node: &node
  build: ..
  restart: unless-stopped
  # Calls under way get 7 seconds, and then their results are committed.
  stop_grace_period: 30s
  env_file: .env
  environment:
    DATABASE_URL: postgresql://gateway:${POSTGRES_PASSWORD:?set it in .env}@postgres/gateway
  volumes:
    # Shared, so that the nodes have one audit.key.
    - data:/data
    - type: bind
      source: ./gateway.toml
      target: /data/gateway.toml
      read_only: true
  depends_on:
    postgres:
      condition: service_healthy

services:
  # Your HTTPS proxy spreads webhooks over these two ports.
  node-1:
    <<: *node
    ports: ["127.0.0.1:8180:8080"]
  node-2:
    <<: *node
    ports: ["127.0.0.1:8280:8080"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: gateway
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "gateway"]
      interval: 2s
      retries: 30

volumes:
  data:
  postgres:
