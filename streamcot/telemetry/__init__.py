"""What operators see: metrics, health checks, logs and the report."""
