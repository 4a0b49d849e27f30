# Add this file to `rule_files` in prometheus.yml. See docs/monitoring.md.
groups:
  - name: memleak-gpu
    rules:
      # A job's start, and other growth that may stop, has the kind "growth" and is not counted.
      # A finding already rests on a history, so the wait need only outlast a brief burst.
      - alert: MemoryLeak
        expr: memleak_gpu_finding_bytes{kind="leak"} > 32 * 1024 * 1024
        for: 20s
        labels:
          severity: info
        annotations:
          summary: >-
            {{ or $labels.name $labels.cgroup }} has leaked {{ humanize1024 $value }}B
            ({{ $labels.layer }}) at {{ or $labels.site "an unknown line" }}
          description: http://{{ $labels.instance }}/ has the evidence and the next step.

      # By cgroup, so that the wait does not start again when another line takes the lead.
      - alert: MemoryKeepsGrowing
        expr: >-
          max without (kind, layer, device, site, rank)
          (memleak_gpu_finding_bytes{kind=~"leak|fragmentation|copy_on_write"}) > 256 * 1024 * 1024
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.name $labels.cgroup }} has grown for half an hour,
            by {{ humanize1024 $value }}B from one cause
          description: http://{{ $labels.instance }}/ has the evidence and the next step.

      - alert: MemoryRunningOut
        expr: min without (kind, layer, site, rank) (memleak_gpu_finding_time_to_limit_seconds) < 3600
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ or $labels.name $labels.cgroup $labels.instance }} will run out of
            {{ if $labels.device }}memory on GPU {{ $labels.device }}{{ else }}memory{{ end }}
            in {{ humanizeDuration $value }}

      - alert: OutOfMemory
        expr: time() - memleak_gpu_finding_timestamp_seconds{kind=~"oom_kill|gpu_oom"} < 900
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ or $labels.name $labels.cgroup }} ran out of memory ({{ $labels.kind }})
            at {{ or $labels.site "an unknown line" }}

      # Each machine sees only its own ranks, so Prometheus compares them, with the job's first quartile.
      # The stages of a pipeline may differ this much by design; silence the alert for such a job.
      - alert: RankImbalance
        expr: >-
          memleak_gpu_rank_bytes - on (job_id, user, place) group_left
          quantile by (job_id, user, place) (0.25, memleak_gpu_rank_bytes)
          > on (job_id, user, place) group_left
          clamp_min(quantile by (job_id, user, place) (0.25, memleak_gpu_rank_bytes) / 4, 256 * 1024 * 1024)
        for: 5m
        labels:
          severity: info
        annotations:
          summary: >-
            Rank {{ $labels.rank }} of {{ $labels.job_id }}, on {{ $labels.host }}, holds {{ humanize1024 $value }}B
            more {{ $labels.place }} memory than its peers
          description: http://{{ $labels.instance }}/ shows what holds its memory.

      - alert: OrphanedGpuWorker
        expr: memleak_gpu_finding_bytes{kind="orphan"}
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            A worker of {{ or $labels.user "an unknown user" }} has outlived its launcher,
            and holds {{ humanize1024 $value }}B of GPU memory
          description: http://{{ $labels.instance }}/ has its pid.

      - alert: MemleakGpuLosingEvents
        expr: rate(memleak_gpu_lost_events_total[5m]) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: memleak-gpu on {{ $labels.instance }} keeps losing events, so its figures may be low

      - alert: MemleakGpuStalled
        expr: time() - memleak_gpu_report_timestamp_seconds > 600
        labels:
          severity: warning
        annotations:
          summary: memleak-gpu on {{ $labels.instance }} has made no report for {{ humanizeDuration $value }}

      - alert: MemleakGpuDown
        expr: up == 0 and on (job, instance) last_over_time(memleak_gpu_build_info[1d])
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: memleak-gpu on {{ $labels.instance }} does not answer
