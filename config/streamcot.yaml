# streamcot check config/streamcot.yaml     tries these settings, and writes nothing
# streamcot run config/streamcot.yaml
#
# Only `brokers` and `topic` are needed. To use another line, take away its `#`. docs/settings.md has every key.
# A variable overrides a key: STREAMCOT_TOPIC, STREAMCOT_LEARNING__FROZEN.

brokers: localhost:9092
topic: listings

# Labels may come on the records' topic, or on their own.
#labels_topic: listings.labels
#predictions_topic: listings.predictions
#dead_letter_topic: listings.dead-letters
#alarms_topic: listings.alarms

# Say where things are in your own messages, unless they look like {"id": ..., "views": {...}, "label": ...}.
#id: listing_id
#label: review.category
#time: created_at
#views:
#  text: [title, description]
#  image: embedding

# Ask for the labels that teach most, on <topic>.queries. Where only positives are ever labelled, let silence
# stand for the other class.
#labels:
#  ask_per_day: 500
#  default: fine
#  default_after: 45 days

# Transactions keep a crash from repeating predictions.
#delivery: exactly_once

# Keep the password out of this file, in STREAMCOT_KAFKA__SASL__PASSWORD.
#kafka:
#  start: earliest
#  tls: true
#  sasl:
#    mechanism: SCRAM-SHA-512
#    username: streamcot

# Snapshots and the label index. It must outlive the process.
#state: /var/lib/streamcot

# Metrics, health checks and the page. There is no login.
#host: 127.0.0.1
#port: 9464

# Each view's own label and the twin's in every prediction, and the likeliest classes.
#output:
#  explain: true
#  top: 3
# For a rare class: predict it from this probability up.
#  positive: counterfeit
#  threshold: 0.2

# To stay in charge, freeze the model, or keep the alarms without self-repair.
#learning:
#  frozen: true
#monitoring:
#  self_repair: false
