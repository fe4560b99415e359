# `make up` runs this file where there is a Docker engine. Ports are published on loopback only.
name: unskew

x-unskew: &unskew
  build:
    context: ..
    dockerfile: docker/Dockerfile
  env_file: ${STACK_SETTINGS:-/dev/null}
  environment:
    UNSKEW_BROKERS: kafka:19092
    UNSKEW_CONFIG: /etc/unskew.toml
    UNSKEW_SERVING_TOKEN: # passed through; `serve` needs one, of 16 or more characters
  init: true
  restart: unless-stopped
  stop_grace_period: 15s

x-config: &config ${STACK_CONFIG:-/dev/null}:/etc/unskew.toml:ro

x-after-worker: &after-worker
  <<: *unskew
  volumes: [*config]
  depends_on:
    worker:
      condition: service_healthy

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:${KAFKA_PORT:-9092},CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 10s
      start_period: 120s

  worker:
    <<: *unskew
    ports: ["127.0.0.1:${METRICS_PORT:-9400}:9464"]
    volumes: [*config, "worker:/data"]
    depends_on:
      kafka:
        condition: service_healthy

  serve:
    <<: *after-worker
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:${SERVE_PORT:-8000}:8000"]
    healthcheck: &answers
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/readyz', timeout=4)"]

  dashboard:
    <<: *after-worker
    command: [dashboard, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:${DASHBOARD_PORT:-8050}:8000"]
    healthcheck: *answers

volumes:
  kafka:
  worker:
