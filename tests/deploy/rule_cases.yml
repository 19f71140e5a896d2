# For `promtool test rules`. Each case lists every alert that fires, so it also proves the rest quiet.
rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: a role that leaves DNS, and a replica that stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="oddframe", role="api", instance="a"}', values: 1x20}
      - {series: 'up{job="oddframe", role="ingest", instance="b"}', values: 1x4 stale}
      - {series: 'up{job="oddframe", role="inference", instance="c"}', values: 1x20}
      - {series: 'up{job="oddframe", role="inference", instance="d"}', values: 1 0 1 1 1 0x15}
    promql_expr_test:
      - {expr: &all 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 4m}
      - expr: *all
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="OddframeRoleDown"}', value: 1}
          - {labels: '{alertname="OddframeReplicaDown"}', value: 1}

  - name: faults that last, and not those that pass
    interval: 1m
    input_series:
      - {series: 'oddframe_camera_online{camera="door"}', values: 1 0 1 1 1 0x15}
      - {series: 'oddframe_camera_online{camera="yard"}', values: 1x20}
      - {series: 'oddframe_camera_online{camera="gate"}', values: 1 0 1 1 1 0x15}
      - {series: 'oddframe_camera_degraded{camera="gate"}', values: 0 1 0 0 0 1x15}
      - {series: 'oddframe_camera_tampered{camera="yard"}', values: 0 1 1 1 0 1x15}
      - {series: 'oddframe_inference_outbox_events{instance="c"}', values: 0 3 0 0 0 2x15}
      - {series: 'oddframe_notifications_failing{receiver="desk"}', values: 0 1 1 1 0 1x15}
      - {series: oddframe_disk_full, values: 0 1 0 0 0 1x15}
    promql_expr_test:
      - expr: &rest >-
          count by (alertname, camera) (ALERTS{alertstate="firing", alertname!~".*RoleDown"})
        eval_time: 3m
      - expr: *rest
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="OddframeCameraOffline", camera="door"}', value: 1}
          - {labels: '{alertname="OddframeRulesNotRunning", camera="gate"}', value: 1}
          - {labels: '{alertname="OddframeCameraTampered", camera="yard"}', value: 1}
          - {labels: '{alertname="OddframeAlertsWaiting"}', value: 1}
          - {labels: '{alertname="OddframeReceiverFailing"}', value: 1}
          - {labels: '{alertname="OddframeDiskFull"}', value: 1}

  - name: overload, with a camera that moves between replicas
    interval: 1m
    input_series:
      - {series: 'oddframe_clips_scored_total{camera="door", instance="c"}', values: 0+35x8 stale}
      - {series: 'oddframe_clips_scored_total{camera="door", instance="d"}', values: _x8 0+35x12}
      - {series: 'oddframe_clips_dropped_total{camera="door"}', values: 0+2x20}
      - {series: 'oddframe_clips_discarded_total{camera="door"}', values: 0x20}
      - {series: 'oddframe_clips_scored_total{camera="yard"}', values: 0+37x20}
      - {series: 'oddframe_clips_dropped_total{camera="yard"}', values: 0+0.1x20}
      - {series: 'oddframe_clips_discarded_total{camera="yard"}', values: 0+0.1x20}
      - {series: 'oddframe_clip_latency_seconds_bucket{instance="c", le="2.0"}', values: 0+98x20}
      - {series: 'oddframe_clip_latency_seconds_bucket{instance="c", le="4.0"}', values: 0+100x20}
      - {series: 'oddframe_clip_latency_seconds_bucket{instance="c", le="+Inf"}', values: 0+100x20}
      - {series: 'oddframe_clip_latency_seconds_bucket{instance="d", le="2.0"}', values: 0+80x20}
      - {series: 'oddframe_clip_latency_seconds_bucket{instance="d", le="4.0"}', values: 0+100x20}
      - {series: 'oddframe_clip_latency_seconds_bucket{instance="d", le="+Inf"}', values: 0+100x20}
    promql_expr_test:
      - {expr: *rest, eval_time: 9m}
      - expr: *rest
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="OddframeClipsLost", camera="door"}', value: 1}
          - {labels: '{alertname="OddframeScoringSlow"}', value: 1}

  - name: the first lost event, a later one, and no alarm for a snapshot
    interval: 1m
    input_series:
      - {series: 'oddframe_inference_outbox_dropped_total{what="snapshot"}', values: 0+1x50}
      - {series: 'oddframe_inference_outbox_dropped_total{what="event"}', values: _x5 1x34 2x10}
      - {series: oddframe_alert_events_invalid_total, values: 0x50}
    promql_expr_test:
      - {expr: *rest, eval_time: 4m}
      - expr: *rest
        eval_time: 6m
        exp_samples: &lost
          - {labels: '{alertname="OddframeAlertsLost"}', value: 1}
      - {expr: *rest, eval_time: 30m}
      - {expr: *rest, eval_time: 42m, exp_samples: *lost}

  - name: a flapping camera, a broken thread and a step of the clock
    interval: 1m
    input_series:
      - {series: 'up{job="oddframe", role="api"}', values: 1x20}
      - {series: 'up{job="oddframe", role="ingest"}', values: 1x20}
      - {series: 'up{job="oddframe", role="inference"}', values: 1x20}
      - {series: 'oddframe_camera_scored_share{camera="door"}', values: 1 0.5 1 1 1 0.4x15}
      - {series: oddframe_loops_failing, values: 0 1 0 0 0 1x15}
      - {series: oddframe_clock_stepped, values: 0 0 0 0 0 1x15}
    promql_expr_test:
      - {expr: *all, eval_time: 4m}
      - expr: *all
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="OddframeCameraPartlyUnwatched"}', value: 1}
          - {labels: '{alertname="OddframeLoopFailing"}', value: 1}
          - {labels: '{alertname="OddframeClockStepped"}', value: 1}
