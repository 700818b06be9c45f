# Only harm is critical. `runbook` names each alert's entry in docs/runbook.md.
# A job is one model: one process, or any number of scorers and their learner.
#
# `increase` starts from a series' first sample, and so misses what a process counted before its first scrape. While a
# process is younger than a rule's window, the rule takes its counter whole.
groups:
  - name: streamcot-harm
    rules:
      # A process that keeps restarting is down, though it answers a scrape now and then.
      - record: instance:streamcot_up
        expr: |
          0 * (changes(process_start_time_seconds{job=~"streamcot.*"}[15m]) >= 3 and time() - process_start_time_seconds < 120)
          or
          up{job=~"streamcot.*"}

      # Scorers go on without their learner, so its troubles make the model stale and page nobody.
      - record: instance:streamcot_learner
        expr: max by (job, instance) (streamcot_role{role="learner"})

      - record: instance:streamcot_stalled
        expr: |
          max by (job, instance) (streamcot_waiting) == 1
          or
          max by (job, instance) (time() - streamcot_heartbeat_timestamp_seconds) > 120
          or
          sum by (job, instance) (streamcot_consumer_lag_messages) > 0
            unless on (job, instance) rate(streamcot_records_total[2m]) > 0
            unless on (job, instance) rate(streamcot_predictions_total[2m]) > 0
            unless on (job, instance) rate(streamcot_labels_total[2m]) > 0
            unless on (job, instance) rate(streamcot_rejects_total[2m]) > 0

      - record: job:streamcot_serving_lag_messages
        expr: sum by (job) (streamcot_consumer_lag_messages unless on (job, instance) instance:streamcot_learner)

      # A target that service discovery drops has no `up`, and `absent` is true only once every job is gone.
      - alert: StreamcotDown
        expr: |
          count by (job) (max_over_time(up{job=~"streamcot.*"}[1d]))
            unless on (job) (instance:streamcot_up == 1 unless on (job, instance) instance:streamcot_learner)
          or
          absent_over_time(up{job=~"streamcot.*"}[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ or $labels.job "streamcot" }} is down'
          description: No process that makes predictions answers scrapes, or each keeps restarting.
          runbook: docs/runbook.md#streamcotdown

      # The cause is no label, or each change of cause would start the five minutes again.
      - alert: StreamcotStalled
        expr: instance:streamcot_stalled unless instance:streamcot_learner
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.job }} is up but not serving'
          description: >-
            {{ $labels.instance }}
            {{ with printf "streamcot_waiting{job=%q, instance=%q} == 1" $labels.job $labels.instance | query -}}
            is waiting: {{ . | first | label "cause" }}{{ else }}makes no progress{{ end }}.
          runbook: docs/runbook.md#streamcotstalled

      - alert: StreamcotLagGrowing
        expr: |
          job:streamcot_serving_lag_messages > 1000
          and
          job:streamcot_serving_lag_messages > 60 * sum by (job) (rate(streamcot_predictions_total[5m]))
          and
          deriv(job:streamcot_serving_lag_messages[10m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.job }} is falling behind'
          description: '{{ $value | humanize }} messages wait, which is over a minute''s work, and the number is growing.'
          runbook: docs/runbook.md#streamcotlaggrowing

      - alert: StreamcotAccuracyDown
        expr: |
          max by (job) (streamcot_alarm{kind="error"}) == 1
          or
          max by (job) (streamcot_estimated_accuracy_ratio + 0.1 or streamcot_estimated_accuracy_bound_ratio{bound="upper"})
            < max by (job) (avg_over_time(streamcot_estimated_accuracy_ratio[1d]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.job }} is making more errors'
          description: Recent labels show more errors than usual, or the estimated accuracy is 10 points under its mean for the day.
          runbook: docs/runbook.md#streamcotaccuracydown

  - name: streamcot-data
    rules:
      # On a busy stream a view can break and be healed between two scrapes, so an alarm counts for a while.
      - record: job_kind_view:streamcot_alarm:recent
        expr: |
          max by (job, kind, view) (
            streamcot_alarm == 1
            or streamcot_alarms_raised_total > 0 and on (job, instance) time() - process_start_time_seconds < 240
            or increase(streamcot_alarms_raised_total[4m]) > 0
          )

      - alert: StreamcotViewMoved
        expr: max by (job, view) (job_kind_view:streamcot_alarm:recent{kind="input"})
        labels: {severity: warning}
        annotations:
          summary: The inputs of {{ or $labels.view "every view" }} have moved
          description: They have left their usual range. The daemon's page names the columns, terms or entities.
          runbook: docs/runbook.md#streamcotviewmoved

      - alert: StreamcotViewMissing
        expr: max by (job, view) (job_kind_view:streamcot_alarm:recent{kind="missing"})
        labels: {severity: warning}
        annotations:
          summary: Records lack {{ or $labels.view "their views" }}
          description: Far more records than usual come without it. They are served from the views that they have.
          runbook: docs/runbook.md#streamcotviewmissing

      - alert: StreamcotViewsDisagree
        expr: max by (job, view) (job_kind_view:streamcot_alarm:recent{kind="agreement"})
        labels: {severity: warning}
        annotations:
          summary: '{{ with $labels.view }}{{ . }} disagrees with the other views{{ else }}The views disagree{{ end }}'
          description: The views give the same label less often than they did.
          runbook: docs/runbook.md#streamcotviewsdisagree

      - alert: StreamcotViewBenched
        expr: max by (job, view) (streamcot_view_benched) == 1
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.view }} is benched'
          description: It is left out of predictions while the other views teach it again.
          runbook: docs/runbook.md#streamcotviewbenched

      - alert: StreamcotClassMixShifted
        expr: max by (job) (job_kind_view:streamcot_alarm:recent{kind="prior"})
        labels: {severity: info}
        annotations:
          summary: The mix of classes has shifted in {{ $labels.job }}
          description: Some classes are much more or less common than they were, or new. The daemon's page says which.
          runbook: docs/runbook.md#streamcotclassmixshifted

      - alert: StreamcotDeadLetters
        expr: |
          sum by (job) (
            streamcot_dead_letters_total > 0 and on (job, instance) time() - process_start_time_seconds < 900
            or increase(streamcot_dead_letters_total[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }} gets messages that it cannot use'
          description: About {{ $value | printf "%.0f" }} in 15 minutes. Each is on the dead-letter topic with its reason.
          runbook: docs/runbook.md#streamcotdeadletters

      - alert: StreamcotInputAmbiguous
        expr: max by (job) (streamcot_input_warnings) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }} may misread some of its input'
          description: The daemon's page and log name the column or class, the likely cause and the way out.
          runbook: docs/runbook.md#streamcotinputambiguous

      - alert: StreamcotMessagesMissed
        expr: |
          sum by (job) (
            streamcot_missed_messages_total > 0 and on (job, instance) time() - process_start_time_seconds < 3600
            or increase(streamcot_missed_messages_total[1h])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }} missed messages'
          description: About {{ $value | printf "%.0f" }} aged out of their topic before they were read.
          runbook: docs/runbook.md#streamcotmessagesmissed

  - name: streamcot-labels
    rules:
      - alert: StreamcotNoModel
        expr: max by (job) (streamcot_classes) == 0 and sum by (job) (increase(streamcot_predictions_total[1h])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }} has learned no label'
          description: Every prediction's label is null. With labels.default set, that lasts until the first default labels are due.
          runbook: docs/runbook.md#streamcotnomodel

      - alert: StreamcotLabelsStalled
        expr: |
          sum by (job) (increase(streamcot_labels_total[6h])) == 0
          and
          sum by (job) (increase(streamcot_predictions_total[6h]))
            * sum by (job) (increase(streamcot_labels_total[7d]))
            / sum by (job) (increase(streamcot_predictions_total[7d])) > 20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }} gets no labels'
          description: None came in 6 hours, where this many records usually bring more than 20.
          runbook: docs/runbook.md#streamcotlabelsstalled

      - alert: StreamcotLabelsUnjoined
        expr: |
          (
            sum by (job) (
              streamcot_labels_unjoined_total{reason!="before_default"} > 0
                and on (job, instance) time() - process_start_time_seconds < 3600
              or increase(streamcot_labels_unjoined_total{reason!="before_default"}[1h])
            ) >= 10
          ) / sum by (job) (
            streamcot_labels_total > 0 and on (job, instance) time() - process_start_time_seconds < 3600
            or increase(streamcot_labels_total[1h])
          ) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Many labels of {{ $labels.job }} are not learned
          description: '{{ $value | humanizePercentage }} of the last hour''s labels could not be joined to a record.'
          runbook: docs/runbook.md#streamcotlabelsunjoined

      - alert: StreamcotLabelsUnmatched
        expr: max by (job) (streamcot_labels_unmatched_ratio and streamcot_position_records > 0) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The labels of {{ $labels.job }} match no record
          description: '{{ $value | humanizePercentage }} of the latest found none. Their ids may differ from the records''.'
          runbook: docs/runbook.md#streamcotlabelsunmatched

      - alert: StreamcotOneClass
        expr: |
          max by (job, class) (streamcot_only_class) == 1
          and on (job)
          max by (job) (streamcot_window_records{window="labelled"}) >= 20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Every label of {{ $labels.job }} is {{ $labels.class }}
          description: With one class there is nothing to learn. If only positives are ever labelled, set labels.default.
          runbook: docs/runbook.md#streamcotoneclass

      - alert: StreamcotLabelsSkewed
        expr: max by (job) (streamcot_labels_skewed) == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: The labels of {{ $labels.job }} are no random sample
          description: Labelled records plainly differ from the rest. What can be seen of that is corrected for.
          runbook: docs/runbook.md#streamcotlabelsskewed

  - name: streamcot-state
    rules:
      - alert: StreamcotInstanceDown
        expr: instance:streamcot_up == 0 and on (job) instance:streamcot_up == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A process of {{ $labels.job }} is down
          description: '{{ $labels.instance }} does not answer scrapes, or keeps restarting. Others are up.'
          runbook: docs/runbook.md#streamcotinstancedown

      # Scorers lack a version that is 5 minutes old; or their learner is away or stalled; or it is falling behind.
      - alert: StreamcotModelStale
        expr: |
          min by (job) (streamcot_model_version and on (job, instance) streamcot_role{role="scorer"})
            < max by (job) (streamcot_model_version offset 5m and on (job, instance) instance:streamcot_learner)
          or
          count by (job) (streamcot_role{role="scorer"})
            unless on (job) (
              instance:streamcot_learner and on (job, instance) instance:streamcot_up == 1 unless instance:streamcot_stalled
            )
          or
          max by (job) (
            streamcot_consumer_lag_messages > 1000 and deriv(streamcot_consumer_lag_messages[10m]) > 0
            and on (job, instance) instance:streamcot_learner
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }} serves a stale model'
          description: The learner is away or behind, or its models do not reach a scorer. Predictions go on.
          runbook: docs/runbook.md#streamcotmodelstale

      - alert: StreamcotDiskTooSmall
        expr: max by (job, instance) (streamcot_disk_needed_bytes - streamcot_disk_free_bytes) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The disk of {{ $labels.job }} will fill up
          description: '{{ $labels.instance }} will need {{ $value | humanize }}B more than is free, for labels.default.'
          runbook: docs/runbook.md#streamcotdisktoosmall

      - alert: StreamcotSnapshotsFailing
        expr: |
          sum by (job, instance) (
            streamcot_snapshot_failures_total > 0 and on (job, instance) time() - process_start_time_seconds < 600
            or increase(streamcot_snapshot_failures_total[10m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }} cannot save its state'
          description: '{{ $labels.instance }} failed to write a snapshot in the last 10 minutes.'
          runbook: docs/runbook.md#streamcotsnapshotsfailing

      - alert: StreamcotSnapshotDamaged
        expr: max by (job, instance) (streamcot_snapshot_fallbacks and time() - process_start_time_seconds < 3600) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }} started from an older snapshot'
          description: '{{ $labels.instance }} passed over a damaged snapshot when it started.'
          runbook: docs/runbook.md#streamcotsnapshotdamaged
