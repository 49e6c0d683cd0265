# Two nodes, PostgreSQL and a proxy. The secrets come from a .env file beside this one.
name: stayline

x-environment: &environment
  STAYLINE_CONFIG: /etc/stayline/stayline.toml
  STAYLINE_DATABASE: postgresql://stayline@postgres/stayline
  PGPASSWORD: ${POSTGRES_PASSWORD:?Set it in deploy/.env}
  STAYLINE_SECRET: ${STAYLINE_SECRET:?Set it in deploy/.env}
  STAYLINE_API_KEY: ${STAYLINE_API_KEY:?Set it in deploy/.env}
  # Passed on only if they are set.
  ANTHROPIC_API_KEY:
  CARTESIA_API_KEY:
  DEEPGRAM_API_KEY:
  ELEVENLABS_API_KEY:
  GEMINI_API_KEY:
  GROQ_API_KEY:
  OPENAI_API_KEY:

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  command: [serve, --host, 0.0.0.0, --workers, "2"]
  restart: unless-stopped
  stop_grace_period: 330s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt:
    - no-new-privileges:true
    # Workspaces need these three as well.
    # - seccomp=unconfined
    # - apparmor=unconfined
    # - systempaths=unconfined
  depends_on:
    postgres:
      condition: service_healthy

services:
  node-a:
    <<: *node
    environment:
      <<: *environment
      STAYLINE_ADVERTISE: node-a
    volumes: [node-a:/data, ./stayline.toml:/etc/stayline/stayline.toml:ro]

  node-b:
    <<: *node
    environment:
      <<: *environment
      STAYLINE_ADVERTISE: node-b
    volumes: [node-b:/data, ./stayline.toml:/etc/stayline/stayline.toml:ro]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: stayline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in deploy/.env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP, because the server that sets the database up listens only on a unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, stayline]
      interval: 2s
      retries: 30

  proxy:
    image: haproxy:3.2
    restart: unless-stopped
    ports: ["127.0.0.1:8470:8470"]
    volumes: [./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro]

volumes:
  node-a:
  node-b:
  postgres:
