# These watch oddframe itself. What the cameras see goes out through its own notifications.
# Cameras move between replicas, so every per-camera expression adds the replicas up.
groups:
  - name: oddframe
    rules:
      # A stopped container leaves DNS, and its `up` series goes with it, so `up == 0` is not enough.
      - alert: OddframeRoleDown
        expr: >-
          absent(up{job="oddframe", role="api"} == 1)
          or absent(up{job="oddframe", role="ingest"} == 1)
          or absent(up{job="oddframe", role="inference"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A role has no process that answers, so alerts are not raised or not sent.

      - alert: OddframeReplicaDown
        expr: up{job="oddframe"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.role }} at {{ $labels.instance }} does not answer."

      - alert: OddframeCameraOffline
        expr: >-
          max by (camera) (oddframe_camera_online) == 0
          unless max by (camera) (oddframe_camera_degraded) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.camera }} is not being scored."

      - alert: OddframeRulesNotRunning
        expr: max by (camera) (oddframe_camera_degraded) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The rules of {{ $labels.camera }} cannot run. Its page says why."

      - alert: OddframeCameraPartlyUnwatched
        expr: >-
          max by (camera) (avg_over_time(oddframe_camera_scored_share[5m])) < 0.7
          unless max by (camera) (max_over_time(oddframe_camera_online[5m])) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.camera }} is scored for under 70% of the time."

      - alert: OddframeLoopFailing
        expr: oddframe_loops_failing > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has a thread that does not work. Its /healthz says which."

      - alert: OddframeClockStepped
        expr: oddframe_clock_stepped == 1
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} has jumped. Check that it is right."

      - alert: OddframeCameraTampered
        expr: max by (camera) (oddframe_camera_tampered) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.camera }} does not show its view."

      - alert: OddframeClipsLost
        expr: >-
          (sum by (camera) (rate(oddframe_clips_dropped_total[5m]))
            + sum by (camera) (rate(oddframe_clips_discarded_total[5m])))
          > 0.01 * sum by (camera) (rate(oddframe_clips_scored_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.camera }} loses over 1% of its clips. Add inference capacity."

      - alert: OddframeScoringSlow
        expr: >-
          histogram_quantile(0.95,
            sum by (instance, le) (rate(oddframe_clip_latency_seconds_bucket[5m]))) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 2 s for one clip in twenty."

      - alert: OddframeAlertsWaiting
        expr: max by (instance) (oddframe_inference_outbox_events) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} holds alerts that the API has not stored."

      # `increase` does not see the first rise of a series that starts above 0.
      - alert: OddframeAlertsLost
        expr: >-
          sum(increase(oddframe_inference_outbox_dropped_total{what="event"}[15m])) > 0
          or sum(oddframe_inference_outbox_dropped_total{what="event"}
            unless oddframe_inference_outbox_dropped_total offset 15m) > 0
          or sum(increase(oddframe_alert_events_invalid_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Alert events were given up before they were stored.

      - alert: OddframeReceiverFailing
        expr: max by (receiver) (oddframe_notifications_failing) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Notifications do not reach {{ $labels.receiver }}."

      - alert: OddframeDiskFull
        expr: max(oddframe_disk_full) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The data directory's disk is full. Videos and scores are being lost.
