# Prometheus alert rules for a fleet. Name this file under `rule_files`. They take the job to be called perfmote.
groups:
  - name: perfmote-collector
    rules:
      - alert: PerfmoteCollectorDown
        expr: up{job="perfmote"} == 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} does not answer. Boxes keep batches until their spools are full." }
      - alert: PerfmoteStoreFailing
        expr: increase(perfmote_collector_failed_commits_total[10m]) > 0
        for: 15m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} cannot store batches. Its log says why." }
      - alert: PerfmoteBatchesRefused
        expr: sum by (instance, code) (rate(perfmote_collector_requests_total{route="batches", code=~"4.."}[10m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} keeps answering boxes with {{ $labels.code }}." }
  - name: perfmote-devices
    rules:
      - alert: PerfmoteDeviceSilent
        expr: time() - perfmote_device_last_seen_timestamp_seconds > 900
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.device }} has sent nothing for over 15 minutes." }
      - alert: PerfmoteSamplesDropped
        expr: >-
          sum by (device) (rate(perfmote_device_samples_dropped_total[15m]))
          > 0.01 * sum by (device) (rate(perfmote_device_samples_total[15m]))
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.device }} drops over 1% of its samples. `query health` says why." }
      - alert: PerfmoteMemoryLow
        expr: perfmote_device_memory_available_bytes < 0.05 * perfmote_device_memory_size_bytes
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.device }} has under 5% of its memory left. `query processes` says who has grown." }
      - alert: PerfmoteOomKill
        expr: increase(perfmote_device_oom_kills_total[15m]) > 0
        labels: { severity: warning }
        annotations: { summary: "The OOM killer has ended a process on {{ $labels.device }}. `query events` names it." }
      - alert: PerfmoteConntrackFull
        expr: perfmote_device_conntrack_fill_ratio > 0.9
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The table of connections on {{ $labels.device }} is over 90% full." }
