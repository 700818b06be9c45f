# For `promtool test rules`. Each check lists all that fires at that time, so a stray alert fails it too.
rule_files: [../../config/prometheus/rules.yml]
evaluation_interval: 1m
group_eval_order: [streamcot-harm, streamcot-data, streamcot-labels, streamcot-state]

tests:
  - name: a healthy fleet is quiet, also while it works off a backlog and through a restart
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x20 0 1x40}
      - {series: 'up{job="streamcot", instance="learner"}', values: 1x40 0 0 1x20}
      - {series: 'streamcot_role{job="streamcot", instance="a", role="scorer"}', values: 1x60}
      - {series: 'streamcot_role{job="streamcot", instance="learner", role="learner"}', values: 1x40 stale _ 1x20}
      - {series: 'streamcot_model_version{job="streamcot", instance="a"}', values: 0+10x60}
      - {series: 'streamcot_model_version{job="streamcot", instance="learner"}', values: 3+10x60}
      - {series: 'process_start_time_seconds{job="streamcot", instance="a"}', values: 0x20 _ 1300x40}
      - {series: 'streamcot_records_total{job="streamcot", instance="a"}', values: 0+6000x20 0+6000x40}
      - {series: 'streamcot_predictions_total{job="streamcot", instance="a"}', values: 0+6000x20 0+6000x40}
      - {series: 'streamcot_labels_total{job="streamcot", instance="learner"}', values: 0+60x60}
      - {series: 'streamcot_labels_unjoined_total{job="streamcot", instance="learner", reason="no_record"}', values: 0+3x60}
      - {series: 'streamcot_labels_unjoined_total{job="streamcot", instance="learner", reason="before_default"}', values: 0+30x60}
      - {series: 'streamcot_consumer_lag_messages{job="streamcot", instance="a", topic="t"}', values: 900000-5000x60}
      - {series: 'streamcot_heartbeat_timestamp_seconds{job="streamcot", instance="a"}', values: 0+60x60}
      - {series: 'streamcot_waiting{job="streamcot", instance="a", cause="broker"}', values: 0x30 1 1 0x30}
      - {series: 'streamcot_dead_letters_total{job="streamcot", instance="a"}', values: 0x60}
      - {series: 'streamcot_missed_messages_total{job="streamcot", instance="a"}', values: 0x60}
    promql_expr_test:
      - expr: &firing sum without (alertstate, job) (ALERTS{alertstate="firing"})
        eval_time: 22m
      - expr: *firing
        eval_time: 33m
      - expr: *firing
        eval_time: 43m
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

  - name: one of two models vanishes from service discovery
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot-fraud", instance="a"}', values: 1x10 stale}
      - {series: 'up{job="streamcot-listings", instance="b"}', values: 1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
      - expr: sum by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotDown", job="streamcot-fraud"}'}

  - name: no job was ever scraped
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotDown", severity="critical"}'}

  - name: a process that keeps restarting is down, until it stays up
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1 0 1 0 1 0 1 0 1 0 1x20}
      - {series: 'process_start_time_seconds{job="streamcot", instance="a"}', values: 0 stale 110 stale 230 stale 350 stale 470 stale 590x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotDown", severity="critical"}'}
      - expr: *firing
        eval_time: 13m

  - name: a learner with no scorer serves nothing
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="learner"}', values: 1x20}
      - {series: 'streamcot_role{job="streamcot", instance="learner", role="learner"}', values: 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotDown", severity="critical"}'}

  - name: a learner that is away, then stalled, then behind makes the model stale, and pages nobody
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x99}
      - {series: 'streamcot_role{job="streamcot", instance="a", role="scorer"}', values: 1x99}
      - {series: 'streamcot_predictions_total{job="streamcot", instance="a"}', values: 0+10x99}
      - {series: 'up{job="streamcot", instance="learner"}', values: _x15 1x80}
      - {series: 'streamcot_role{job="streamcot", instance="learner", role="learner"}', values: _x15 1x80}
      - {series: 'streamcot_waiting{job="streamcot", instance="learner", cause="disk"}', values: _x15 0x4 1x14 0x60}
      - {series: 'streamcot_records_total{job="streamcot", instance="learner"}', values: _x15 0+10x80}
      - {series: 'streamcot_consumer_lag_messages{job="streamcot", instance="learner", topic="d"}', values: _x40 0+2000x20 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples: &stale
          - {value: 1, labels: '{alertname="StreamcotModelStale", severity="warning"}'}
      - expr: *firing
        eval_time: 18m
      - expr: *firing
        eval_time: 33m
        exp_samples: *stale
      - expr: *firing
        eval_time: 38m
      - expr: *firing
        eval_time: 58m
        exp_samples: *stale
      - expr: *firing
        eval_time: 65m

  - name: one scorer gets no new models; a model that rests is not stale
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x99}
      - {series: 'up{job="streamcot", instance="learner"}', values: 1x99}
      - {series: 'streamcot_role{job="streamcot", instance="a", role="scorer"}', values: 1x99}
      - {series: 'streamcot_role{job="streamcot", instance="b", role="scorer"}', values: 1x99}
      - {series: 'streamcot_role{job="streamcot", instance="learner", role="learner"}', values: 1x99}
      - {series: 'streamcot_model_version{job="streamcot", instance="learner"}', values: 7x30 8x30}
      - {series: 'streamcot_model_version{job="streamcot", instance="a"}', values: 7x30 8x30}
      - {series: 'streamcot_model_version{job="streamcot", instance="b"}', values: 7x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
      - expr: *firing
        eval_time: 50m
        exp_samples: *stale

  - name: a long outage, whose cause changes
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_waiting{job="streamcot", instance="a", cause="broker"}', values: 0x2 1x7 0x10}
      - {series: 'streamcot_waiting{job="streamcot", instance="a", cause="starting"}', values: 1x2 0x18}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotStalled", severity="critical", instance="a"}'}
      - expr: *firing
        eval_time: 12m
    alert_rule_test:
      - alertname: StreamcotStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: streamcot, instance: a, severity: critical}
            exp_annotations:
              summary: streamcot is up but not serving
              description: 'a is waiting: broker.'
              runbook: docs/runbook.md#streamcotstalled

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
      - {series: 'streamcot_records_total{job="streamcot", instance="b"}', values: 5x20}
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

  - name: the estimate falls without labels, first within its interval
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_estimated_accuracy_ratio{job="streamcot", instance="a"}', values: 0.9x100 0.75x19 0.75x20}
      - {series: 'streamcot_estimated_accuracy_bound_ratio{job="streamcot", instance="a", bound="upper"}', values: 0.95x120 0.85x20}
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

  - name: an alarm that no scrape saw standing
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_alarm{job="streamcot", instance="a", kind="input", view="image"}', values: 0x20}
      - {series: 'streamcot_alarms_raised_total{job="streamcot", instance="a", kind="input", view="image"}', values: 0 0 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotViewMoved", severity="warning", view="image"}'}
      - expr: *firing
        eval_time: 7m

  - name: a class looks like a placeholder
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x9}
      - {series: 'streamcot_input_warnings{job="streamcot", instance="a"}', values: 1x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotInputAmbiguous", severity="warning"}'}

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

  - name: counters that rose before the first scrape
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'process_start_time_seconds{job="streamcot", instance="a"}', values: 0x90}
      - {series: 'streamcot_dead_letters_total{job="streamcot", instance="a"}', values: _ 7x90}
      - {series: 'streamcot_snapshot_failures_total{job="streamcot", instance="a"}', values: _ 1x90}
      - {series: 'streamcot_alarms_raised_total{job="streamcot", instance="a", kind="input", view="image"}', values: _ 1x90}
      - {series: 'streamcot_labels_total{job="streamcot", instance="a"}', values: _ 100x90}
      - {series: 'streamcot_labels_unjoined_total{job="streamcot", instance="a", reason="gone"}', values: _ 90x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotDeadLetters", severity="warning"}'}
          - {value: 1, labels: '{alertname="StreamcotSnapshotsFailing", severity="warning", instance="a"}'}
          - {value: 1, labels: '{alertname="StreamcotViewMoved", severity="warning", view="image"}'}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotLabelsUnjoined", severity="warning"}'}
      - expr: *firing
        eval_time: 65m

  - name: a restart after which the first scrape finds the same count
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'process_start_time_seconds{job="streamcot", instance="a"}', values: 0x30 1830x30}
      - {series: 'streamcot_dead_letters_total{job="streamcot", instance="a"}', values: 7x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 29m
      - expr: *firing
        eval_time: 32m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotDeadLetters", severity="warning"}'}

  - name: labels come early, and then with other ids
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_position_records{job="streamcot", instance="a"}', values: 100+100x30}
      - {series: 'streamcot_labels_unmatched_ratio{job="streamcot", instance="a"}', values: 0.5x10 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotLabelsUnmatched", severity="warning"}'}

  - name: the index will outgrow the disk
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_disk_free_bytes{job="streamcot", instance="a"}', values: 500x60}
      - {series: 'streamcot_disk_needed_bytes{job="streamcot", instance="a"}', values: 400x20 600x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotDiskTooSmall", severity="warning", instance="a"}'}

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

  - name: no label is ever learned
    interval: 5m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x20}
      - {series: 'streamcot_predictions_total{job="streamcot", instance="a"}', values: 0+1000x20}
      - {series: 'streamcot_classes{job="streamcot", instance="a"}', values: 0x14 2x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 50m
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotNoModel", severity="warning"}'}
      - expr: *firing
        eval_time: 80m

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
              description: With one class there is nothing to learn. If only positives are ever labelled, set labels.default.
              runbook: docs/runbook.md#streamcotoneclass

  - name: only the doubtful are labelled
    interval: 1m
    input_series:
      - {series: 'up{job="streamcot", instance="a"}', values: 1x999}
      - {series: 'streamcot_labels_skewed{job="streamcot", instance="a"}', values: 1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {value: 1, labels: '{alertname="StreamcotLabelsSkewed", severity="info"}'}
