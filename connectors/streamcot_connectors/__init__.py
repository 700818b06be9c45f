"""Sources and sinks: Kafka and files."""
