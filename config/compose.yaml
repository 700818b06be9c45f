# The whole stack on one machine, fed by the demo stream. A view breaks after a minute, and then every ten.
#
#     docker compose -f config/compose.yaml up --build
#
# streamcot localhost:9464, Grafana :3000, Prometheus :9090, Alertmanager :9093, Kafka :9092.
# Nothing here asks for a password, so every port is published on loopback only.
name: streamcot

services:
  kafka:
    image: apache/kafka:4.1.1
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_RETENTION_HOURS: 6
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    # The snapshot holds offsets into these topics, so the two volumes live and die together.
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:19092", --create, --if-not-exists, --topic, listings]
      interval: 30s
      start_period: 60s

  feed:
    build: ..
    command: [generate, --brokers, "kafka:19092", --topic, listings, --records, "0", --rate, "200"]
    init: true
    healthcheck: {disable: true}
    depends_on:
      kafka: {condition: service_healthy}

  streamcot:
    build: ..
    environment:
      STREAMCOT_BROKERS: kafka:19092
      STREAMCOT_TOPIC: listings
    ports: ["127.0.0.1:9464:9464"]
    volumes: ["state:/state"]
    restart: unless-stopped
    stop_grace_period: 60s
    depends_on:
      kafka: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro"]

  grafana:
    image: grafana/grafana:11.6.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamcot.json
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/streamcot.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/streamcot.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/streamcot.json:ro

volumes:
  kafka:
  state:
