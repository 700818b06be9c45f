# The receivers send nothing until you add your pager and chat to them. Until then, alerts show on Alertmanager's page.
route:
  receiver: chat
  group_by: [job, severity]
  routes:
    - matchers: [severity="critical"]
      receiver: pager

receivers:
  - name: pager
  - name: chat

inhibit_rules:
  # These follow from a daemon that does not serve.
  - source_matchers: [alertname=~"StreamcotDown|StreamcotStalled"]
    target_matchers: [alertname=~"StreamcotLagGrowing|StreamcotLabelsStalled|StreamcotInstanceDown"]
    equal: [job]
