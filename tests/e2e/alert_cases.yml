# For `promtool test rules`: when each alert fires, and when it must not.
rule_files: [../../packaging/prometheus-rules.yml]
tests:
  - interval: 1m
    input_series:
      - series: memleak_gpu_finding_bytes{kind="leak",cgroup="/growing"}
        values: 300000000x40
      - series: memleak_gpu_finding_bytes{kind="leak",cgroup="/tiny"}
        values: 1000000x40
      - series: memleak_gpu_finding_bytes{kind="growth",cgroup="/starting"}
        values: 9000000000x40
      - series: memleak_gpu_finding_bytes{kind="plateau",cgroup="/level"}
        values: 9000000000x40
      - series: memleak_gpu_finding_time_to_limit_seconds{kind="oom_forecast",cgroup="/growing"}
        values: 4200-60x40
      - series: memleak_gpu_finding_timestamp_seconds{kind="oom_kill",cgroup="/killed"}
        values: 0x40
      - series: memleak_gpu_lost_events_total
        values: 0+10x40
      - series: memleak_gpu_report_timestamp_seconds
        values: 0+60x20 1200x20
      - series: memleak_gpu_build_info{job="ours",instance="a"}
        values: 1x10
      - series: up{job="ours",instance="a"}
        values: 1x10 0x30
      - series: up{job="another",instance="a"}
        values: 0x40
    promql_expr_test:
      - expr: count by (alertname, cgroup, job) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="MemoryLeak",cgroup="/growing"}', value: 1}
          - {labels: '{alertname="OutOfMemory",cgroup="/killed"}', value: 1}
      - expr: count by (alertname, cgroup, job) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="MemoryLeak",cgroup="/growing"}', value: 1}
          - {labels: '{alertname="MemoryKeepsGrowing",cgroup="/growing"}', value: 1}
          - {labels: '{alertname="MemoryRunningOut",cgroup="/growing"}', value: 1}
          - {labels: '{alertname="MemleakGpuLosingEvents"}', value: 1}
          - {labels: '{alertname="MemleakGpuStalled"}', value: 1}
          - {labels: '{alertname="MemleakGpuDown",job="ours"}', value: 1}
  - interval: 1m
    input_series:
      - series: memleak_gpu_rank_bytes{job_id="uneven",rank="0",place="gpu"}
        values: 8000000000x10
      - series: memleak_gpu_rank_bytes{job_id="uneven",rank="1",place="gpu"}
        values: 8100000000x10
      - series: memleak_gpu_rank_bytes{job_id="uneven",rank="2",place="gpu"}
        values: 11000000000x10
      - series: memleak_gpu_rank_bytes{job_id="small",rank="0",place="gpu"}
        values: 100000000x10
      - series: memleak_gpu_rank_bytes{job_id="small",rank="1",place="gpu"}
        values: 300000000x10
      - series: memleak_gpu_finding_bytes{kind="orphan",job_id="killed",rank="3"}
        values: 1000000000x10
    promql_expr_test:
      - expr: count by (alertname, job_id, rank) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="RankImbalance",job_id="uneven",rank="2"}', value: 1}
          - {labels: '{alertname="OrphanedGpuWorker",job_id="killed",rank="3"}', value: 1}
