# A split store on one machine: the service, its key holder and PostgreSQL. See docs/container.md.
name: voxseal

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits:
    core: 1 # A core dump would hold keys and voices. With 0, Linux still calls a crash handler.

x-voxseal: &voxseal
  <<: *confined
  build: .
  tmpfs: ["/tmp:mode=1777"]

x-store: &store
  VOXSEAL_STORE: postgresql://voxseal@database/voxseal
  VOXSEAL_KEY_FILE: /secrets/store/store.key
  PGPASSFILE: /secrets/database/pgpass

x-patience: &patience
  interval: 10s
  timeout: 15s
  start_period: 60s

services:
  # Makes whichever secrets are missing, and ends.
  setup:
    <<: *voxseal
    network_mode: none
    volumes:
      - database-password:/secrets/database
      - keyholder-key:/secrets/keyholder
      - pairing:/secrets/pairing
    command:
      - sh
      - -euc
      - |
        umask 077
        cd /secrets/database
        [ -s password ] || openssl rand -hex 32 >password
        chmod 644 password # PostgreSQL reads it as another user.
        sed 's/^/database:5432:*:voxseal:/' password >pgpass

        cd /secrets/keyholder
        [ -s keyholder.key ] || voxseal keyholder init --folder . >/secrets/pairing/token
        [ -s tls.crt ] || openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
          -days 3650 -subj /CN=keyholder -addext subjectAltName=DNS:keyholder,DNS:localhost \
          -addext basicConstraints=critical,CA:FALSE -keyout tls.key -out tls.crt
        cp tls.crt /secrets/pairing/

  database:
    <<: *confined
    image: postgres:17
    user: "999:999" # The image's own user, postgres.
    restart: unless-stopped
    depends_on:
      setup: { condition: service_completed_successfully }
    networks: [database]
    environment:
      POSTGRES_USER: voxseal
      POSTGRES_PASSWORD_FILE: /secrets/database/password
    volumes:
      - database:/var/lib/postgresql/data
      - database-password:/secrets/database:ro
    tmpfs: ["/tmp:mode=1777", "/var/run/postgresql:uid=999,gid=999"]
    healthcheck:
      <<: *patience
      # Over TCP, since the server that fills a new database listens on a Unix socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, voxseal]

  keyholder:
    <<: *voxseal
    restart: unless-stopped
    depends_on:
      setup: { condition: service_completed_successfully }
    networks: [keyholder]
    environment:
      VOXSEAL_KEYHOLDER_FOLDER: /secrets/keyholder
    volumes:
      - keyholder-key:/secrets/keyholder
    command: >-
      voxseal keyholder serve --host 0.0.0.0
      --tls-cert /secrets/keyholder/tls.crt --tls-key /secrets/keyholder/tls.key
    healthcheck:
      <<: *patience
      test:
        - CMD
        - python
        - -c
        - |
          import ssl, urllib.request
          trust = ssl.create_default_context(cafile="/secrets/keyholder/tls.crt")
          urllib.request.urlopen("https://localhost:8100/health", context=trust)

  # Creates the store and its key if there is no store, and ends.
  init:
    <<: *voxseal
    depends_on:
      database: { condition: service_healthy }
      keyholder: { condition: service_healthy }
    networks: [database, keyholder]
    environment: *store
    volumes:
      - database-password:/secrets/database:ro
      - pairing:/secrets/pairing:ro
      - store-key:/secrets/store
    command:
      - sh
      - -euc
      - |
        if [ -e "$$VOXSEAL_KEY_FILE" ] && voxseal info; then exit; fi
        VOXSEAL_KEYHOLDER_TOKEN=$$(cat /secrets/pairing/token) \
          voxseal init --keyholder https://keyholder:8100 --keyholder-ca /secrets/pairing/tls.crt

  service:
    <<: *voxseal
    restart: unless-stopped
    depends_on:
      init: { condition: service_completed_successfully }
    networks: [default, database, keyholder]
    environment: *store
    volumes:
      - database-password:/secrets/database:ro
      - store-key:/secrets/store:ro
    # This is plain HTTP, so publish it beyond loopback only through a proxy that adds TLS.
    command: voxseal serve --host 0.0.0.0 --behind-proxy
    ports: ["127.0.0.1:8000:8000"]
    stop_grace_period: 25s # The service takes up to 22 s to finish its requests.
    healthcheck:
      <<: *patience
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/health")

networks:
  database: { internal: true }
  keyholder: { internal: true }

volumes:
  database:
  database-password:
  keyholder-key:
  pairing:
  store-key:
