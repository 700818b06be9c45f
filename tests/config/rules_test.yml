# For `promtool test rules`. Each check lists all that fires at that time, so a stray alert fails it too.
rule_files: [../../config/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: a healthy fleet is quiet, also while it works off a backlog and through a restart
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x20 0 1x40}
      - {series: 'up{job="streamcot", instance="learner"}', values: 1x60}
      - {series: 'streamcot_records_total{job="streamcot", instance="a"}', values: 0+6000x20 0+6000x40}
      - {series: 'streamcot_predictions_total{job="streamcot", instance="a"}', values: 0+6000x20 0+6000x40}
      - {series: 'streamcot_labels_total{job="streamcot", instance="learner"}', values: 0+60x60}
      - {series: 'streamcot_labels_unjoined_total{job="streamcot", instance="learner", reason="no_record"}', values: 0+3x60}
      - {series: 'streamcot_consumer_lag_messages{job="streamcot", instance="a", topic="t"}', values: 900000-5000x60}
      - {series: 'streamcot_heartbeat_timestamp_seconds{job="streamcot", instance="a"}', values: 0+60x60}
      - {series: 'streamcot_waiting{job="streamcot", instance="a", cause="broker"}', values: 0x30 1 1 0x30}
      - {series: 'streamcot_dead_letters_total{job="streamcot", instance="a"}', values: 7x60}
      - {series: 'streamcot_missed_messages_total{job="streamcot", instance="a"}', values: 0x60}
    promql_expr_test:
      - expr: &firing sum without (alertstate, job) (ALERTS{alertstate="firing"})
        eval_time: 22m
      - expr: *firing
        eval_time: 33m
      - expr: *firing
        eval_time: 55m

  - name: one process down is a warning, and all of them critical
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 0x30}
      - {series: 'up{job="streamcot", instance="b"}', values: 1x10 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotInstanceDown", severity="warning", instance="a"}'}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotDown", severity="critical"}'}
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotDown", severity="critical"}'}

  - name: a long outage
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_waiting{job="streamcot", instance="a", cause="broker"}', values: 1x10 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotStalled", severity="critical", instance="a", cause="broker"}'}
      - expr: *firing
        eval_time: 12m

  - name: a loop that stops turning
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_heartbeat_timestamp_seconds{job="streamcot", instance="a"}', values: 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotStalled", severity="critical", instance="a"}'}

  - name: work that is not taken up; an idle process is fine
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_records_total{job="streamcot", instance="a"}', values: 5x20}
      - {series: 'streamcot_labels_total{job="streamcot", instance="a"}', values: 5x20}
      - {series: 'streamcot_dead_letters_total{job="streamcot", instance="a"}', values: 5x20}
      - {series: 'streamcot_records_total{job="streamcot", instance="b"}', values: 5x20}
      - {series: 'streamcot_labels_total{job="streamcot", instance="b"}', values: 5x20}
      - {series: 'streamcot_dead_letters_total{job="streamcot", instance="b"}', values: 5x20}
      - {series: 'streamcot_consumer_lag_messages{job="streamcot", instance="a", topic="t"}', values: 50x20}
      - {series: 'streamcot_consumer_lag_messages{job="streamcot", instance="b", topic="t"}', values: 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotStalled", severity="critical", instance="a"}'}

  - name: lag grows, summed over scorers
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_predictions_total{job="streamcot", instance="a"}', values: 0+600x30}
      - {series: 'streamcot_consumer_lag_messages{job="streamcot", instance="a", topic="t"}', values: 0+100x30}
      - {series: 'streamcot_predictions_total{job="streamcot", instance="b"}', values: 0+600x30}
      - {series: 'streamcot_consumer_lag_messages{job="streamcot", instance="b", topic="t"}', values: 0+100x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotLagGrowing", severity="critical"}'}

  - name: labels show more errors
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_alarm{job="streamcot", instance="a", kind="error"}', values: 1x10 0x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotAccuracyDown", severity="critical"}'}
      - expr: *firing
        eval_time: 12m

  - name: the estimate falls without labels
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_estimated_accuracy_ratio{job="streamcot", instance="a"}', values: 0.9x120 0.6x20}
      - {series: 'streamcot_estimated_accuracy_bound_ratio{job="streamcot", instance="a", bound="upper"}', values: 0.95x120 0.65x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 2h
      - expr: *firing
        eval_time: 130m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotAccuracyDown", severity="critical"}'}

  - name: a view breaks and heals, and nobody is paged
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_alarm{job="streamcot", instance="a", kind="input", view="image"}', values: 0 1 1 0}
      - {series: 'streamcot_alarm{job="streamcot", instance="a", kind="agreement", view="image"}', values: 0 1 1 0}
      - {series: 'streamcot_alarm{job="streamcot", instance="a", kind="input", view="title"}', values: 0x3}
      - {series: 'streamcot_alarm{job="streamcot", instance="a", kind="missing", view="title"}', values: 0 0 1 0}
      - {series: 'streamcot_alarm{job="streamcot", instance="a", kind="prior"}', values: 0 0 1 0}
      - {series: 'streamcot_view_benched{job="streamcot", instance="a", view="image"}', values: 0 1 1 0}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotViewMoved", severity="warning", view="image"}'}
          - {value: 1, labels: '{alertname="StreamcotViewsDisagree", severity="warning", view="image"}'}
          - {value: 1, labels: '{alertname="StreamcotViewBenched", severity="warning", view="image"}'}
          - {value: 1, labels: '{alertname="StreamcotViewMissing", severity="warning", view="title"}'}
          - {value: 1, labels: '{alertname="StreamcotClassMixShifted", severity="info"}'}
      - expr: *firing
        eval_time: 3m

  - name: one dead letter
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_dead_letters_total{job="streamcot", instance="a"}', values: 0 0 1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotDeadLetters", severity="warning"}'}
      - expr: *firing
        eval_time: 20m

  - name: messages missed and a snapshot passed over before the first scrape
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_missed_messages_total{job="streamcot", instance="a"}', values: 500x90}
      - {series: 'streamcot_snapshot_fallbacks{job="streamcot", instance="a"}', values: 1x90}
      - {series: 'process_start_time_seconds{job="streamcot", instance="a"}', values: 0x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotMessagesMissed", severity="warning"}'}
          - {value: 1, labels: '{alertname="StreamcotSnapshotDamaged", severity="warning", instance="a"}'}
      - expr: *firing
        eval_time: 70m

  - name: a snapshot fails
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_snapshot_failures_total{job="streamcot", instance="a"}', values: 0 1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotSnapshotsFailing", severity="warning", instance="a"}'}
      - expr: *firing
        eval_time: 15m

  - name: labels stop while records go on
    interval: 5m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_predictions_total{job="streamcot", instance="a"}', values: 0+1000x200}
      - {series: 'streamcot_labels_total{job="streamcot", instance="learner"}', values: 0+10x100 1000x100}
    promql_expr_test:
      - expr: *firing
        eval_time: 13h
      - expr: *firing
        eval_time: 15h
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotLabelsStalled", severity="warning"}'}

  - name: labels that were always rare are not stalled
    interval: 5m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_predictions_total{job="streamcot", instance="a"}', values: 0+1000x200}
      - {series: 'streamcot_labels_total{job="streamcot", instance="a"}', values: 0x50 2x150}
    promql_expr_test:
      - expr: *firing
        eval_time: 15h

  - name: half the labels find no record
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_labels_total{job="streamcot", instance="a"}', values: 0+10x40}
      - {series: 'streamcot_labels_unjoined_total{job="streamcot", instance="a", reason="no_record"}', values: 0+5x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotLabelsUnjoined", severity="warning"}'}

  - name: only positives are labelled
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_only_class{job="streamcot", instance="a", class="fraud"}', values: 1x60}
      - {series: 'streamcot_window_records{job="streamcot", instance="a", window="labelled"}', values: 0+1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotOneClass", severity="warning", class="fraud"}'}
    alert_rule_test:
      - alertname: StreamcotOneClass
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: streamcot, class: fraud, severity: warning}
            exp_annotations:
              summary: Every label of streamcot is fraud
              description: With one class there is nothing to learn, and every record is predicted to be fraud.
              runbook: docs/runbook.md#streamcotoneclass
