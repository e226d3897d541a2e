# Prometheus alert rules for the metrics of onceotel. alerts_test.yml tests them with promtool.
groups:
  - name: onceward
    rules:
      - alert: OncewardRunInDoubt
        expr: max by (job) (onceward_unknown_runs_oldest_age_seconds) > 900
        labels: { severity: warning }
        annotations:
          summary: A run has been in doubt for over 15 minutes. See 'onceward unknown'.
      - alert: OncewardFlowStuck
        expr: max by (job) (onceward_unfinished_flows_oldest_age_seconds) > 900
        labels: { severity: warning }
        annotations:
          summary: A flow has been unfinished for over 15 minutes. See 'onceward flows'.
      # A counter has no series until its first event, which increase() would miss.
      - alert: OncewardFlowExpired
        expr: >-
          sum by (job) (increase(onceward_flows_expired_total[1h]) > 0
          or (onceward_flows_expired_total unless onceward_flows_expired_total offset 1h))
        labels: { severity: critical }
        annotations:
          summary: A flow reached its deadline unfinished, and will not go on.
      - alert: OncewardDataLost
        expr: >-
          sum by (job) (increase(onceward_data_losses_total[1h]) > 0
          or (onceward_data_losses_total unless onceward_data_losses_total offset 1h))
        labels: { severity: critical }
        annotations:
          summary: Redis has forgotten writes, so finished actions can happen again.
