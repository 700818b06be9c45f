# Both roles read these settings. Passwords go in the Secret `streamcot`, as in STREAMCOT_KAFKA__SASL__PASSWORD.
brokers: kafka:9092
topic: events
labels_topic: labels
