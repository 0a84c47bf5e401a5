# One host: a server on PostgreSQL and MinIO, and an agent. See docs/operations/deploying.md.
name: millrace

x-millrace: &millrace
  image: millrace
  build:
    context: ../..
    dockerfile: infra/docker/Dockerfile
  restart: unless-stopped

services:
  server:
    <<: *millrace
    command: [server]
    environment:
      MILLRACE_DATA: /var/lib/millrace
      MILLRACE_LISTEN: 0.0.0.0:8080
      MILLRACE_DATABASE: postgres://millrace:${POSTGRES_PASSWORD:?set it in .env}@postgres/millrace
      MILLRACE_STORAGE: s3://millrace
      # The port is published on loopback only, and the network is this file's own.
      MILLRACE_ALLOW_PLAIN_HTTP: "true"
      AWS_ENDPOINT_URL: http://minio:9000
      AWS_ALLOW_HTTP: "true"
      AWS_ACCESS_KEY_ID: millrace
      AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:8080:8080"]
    networks: [state, agents]
    volumes: ["server:/var/lib/millrace"]
    healthcheck:
      test: [CMD, curl, -fs, "http://127.0.0.1:8080/readyz"]
      interval: 5s
    depends_on:
      postgres: { condition: service_healthy }
      minio: { condition: service_healthy }

  agent:
    <<: *millrace
    command: [agent]
    # It needs a pool's join token, which only a running server can give.
    profiles: [agent]
    environment:
      MILLRACE_DATA: /var/lib/millrace
      MILLRACE_SERVER: http://server:8080
      MILLRACE_ALLOW_PLAIN_HTTP: "true"
      MILLRACE_JOIN_TOKEN: ${MILLRACE_JOIN_TOKEN:-}
    networks: [agents]
    volumes: ["agent:/var/lib/millrace"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: millrace
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    networks: [state]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, millrace]
      interval: 2s
      retries: 30

  minio:
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    restart: unless-stopped
    # A folder at the top of its drive is a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/millrace && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: millrace
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:?set it in .env}
    networks: [state]
    volumes: ["minio:/data"]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 2s
      retries: 30

# Jobs can reach the server, and neither the database nor the bucket.
networks:
  state: { internal: true }
  agents:

volumes:
  server:
  agent:
  postgres:
  minio:
