rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: onceward_unknown_runs_oldest_age_seconds{job="shop",instance="a"}
        values: 0+60x20 0x5
    alert_rule_test:
      - { eval_time: 14m, alertname: OncewardRunInDoubt, exp_alerts: [] }
      - { eval_time: 23m, alertname: OncewardRunInDoubt, exp_alerts: [] }
      - eval_time: 17m
        alertname: OncewardRunInDoubt
        exp_alerts:
          - exp_labels: { job: shop, severity: warning }
            exp_annotations:
              summary: A run has been in doubt for over 15 minutes. See 'onceward unknown'.
  - interval: 1m
    input_series:
      - series: onceward_unfinished_flows_oldest_age_seconds{job="shop",instance="a"}
        values: 0+60x20 0x5
    alert_rule_test:
      - { eval_time: 14m, alertname: OncewardFlowStuck, exp_alerts: [] }
      - { eval_time: 23m, alertname: OncewardFlowStuck, exp_alerts: [] }
      - eval_time: 17m
        alertname: OncewardFlowStuck
        exp_alerts:
          - exp_labels: { job: shop, severity: warning }
            exp_annotations:
              summary: A flow has been unfinished for over 15 minutes. See 'onceward flows'.
  - interval: 1m
    input_series:
      - series: onceward_flows_expired_total{job="shop",instance="a"}
        values: _x10 1x120
    alert_rule_test:
      - { eval_time: 5m, alertname: OncewardFlowExpired, exp_alerts: [] }
      - { eval_time: 90m, alertname: OncewardFlowExpired, exp_alerts: [] }
      - eval_time: 12m
        alertname: OncewardFlowExpired
        exp_alerts:
          - exp_labels: { job: shop, severity: critical }
            exp_annotations:
              summary: A flow reached its deadline unfinished, and will not go on.
  - interval: 1m
    input_series:
      - series: onceward_data_losses_total{job="shop",instance="a"}
        values: 1x100 2x100
    alert_rule_test:
      - { eval_time: 90m, alertname: OncewardDataLost, exp_alerts: [] }
      - { eval_time: 190m, alertname: OncewardDataLost, exp_alerts: [] }
      - eval_time: 105m
        alertname: OncewardDataLost
        exp_alerts:
          - exp_labels: { job: shop, severity: critical }
            exp_annotations:
              summary: Redis has forgotten writes, so finished actions can happen again.
