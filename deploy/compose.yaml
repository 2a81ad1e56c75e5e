# A gateway on PostgreSQL, in front of the sample agent. In this folder:
#
#   (umask 077; printf 'DRAGOMAN_SECRET=%s\nPOSTGRES_PASSWORD=%s\n' $(openssl rand -hex 32) $(openssl rand -hex 32) >.env)
#   docker compose up --build --wait
name: dragoman

x-dragoman: &dragoman
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  gateway:
    <<: *dragoman
    command: [serve, "sample=http://agent:8000"]
    environment:
      # Nothing checks who calls, so the port is published on this machine's loopback only.
      DRAGOMAN_AUTH: passthrough
      DRAGOMAN_STORE: postgresql://dragoman@postgres:5432/dragoman
      DRAGOMAN_SECRET: ${DRAGOMAN_SECRET:?put 32 random characters in deploy/.env}
      PGPASSWORD: ${POSTGRES_PASSWORD:?put a password in deploy/.env}
    ports: ["127.0.0.1:8700:8700"]
    networks: [default, store]
    depends_on:
      postgres: {condition: service_healthy}
      agent: {condition: service_started} # so that it stops after the gateway has drained
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - |
          from http.client import HTTPConnection
          gateway = HTTPConnection("127.0.0.1:8700")
          gateway.request("GET", "/readyz")
          raise SystemExit(gateway.getresponse().status != 200)
      interval: 5s
      timeout: 5s
      start_period: 30s
    stop_grace_period: 35s # limits.drain_seconds, and 10 s to close

  agent:
    <<: *dragoman
    entrypoint: [python, -m, dragoman.demo.agent]
    command: [--listen, "0.0.0.0:8000"]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: dragoman
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put a password in deploy/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [store]
    healthcheck:
      # Over TCP: the server that sets up a new volume answers on its socket, and then stops.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, dragoman]
      interval: 2s
      start_period: 60s
    restart: unless-stopped

networks:
  store:
    internal: true

volumes:
  postgres:
