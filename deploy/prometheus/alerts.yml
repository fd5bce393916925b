# Alert rules for Penstock. List this file under rule_files in prometheus.yml.
# The first rule expects the scrape job to be called penstock; the others suit any name.
groups:
  - name: penstock
    rules:
      - alert: PenstockDown
        expr: up{job="penstock"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Penstock at {{ $labels.instance }} does not answer"
          description: "Its process has ended or cannot be reached. Read its log."

      - alert: PenstockFailed
        expr: penstock_state{state="error"} == 1
        labels: {severity: critical}
        annotations:
          summary: "Pipeline {{ $labels.pipeline }} has ended with an error"
          description: "It is not restarted. /readyz gives the cause; mend it, then run penstock resume."

      # A pipeline in trouble may pass through several states, which must not restart the wait.
      - alert: PenstockNotRunning
        expr: sum without (state) (penstock_state{state=~"starting|degraded"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Pipeline {{ $labels.pipeline }} cannot start, or keeps failing"
          description: "/readyz gives the cause."

      - alert: PenstockSinkFailing
        expr: penstock_sink_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Sink {{ $labels.node }} of {{ $labels.pipeline }} is not writing"
          description: "It goes on by itself once the cause is removed. /status gives the cause."

      - alert: PenstockSourceFailing
        expr: penstock_source_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Source {{ $labels.node }} of {{ $labels.pipeline }} gets no new blocks"
          description: "Its node fails, hangs, or has a head older than max_lag. Check the endpoint."

      - alert: PenstockLagging
        expr: penstock_sink_lag_seconds > ignoring (node) group_left penstock_max_lag_seconds
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Sink {{ $labels.node }} of {{ $labels.pipeline }} is further behind than max_lag"
          description: "Its oldest missing block has been due for {{ $value | humanizeDuration }}."

      # For pipelines with no max_lag. A backfill that gains on the chain does not count.
      - alert: PenstockFallingBehind
        expr: penstock_source_lag_seconds > 300 and deriv(penstock_source_lag[10m]) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Source {{ $labels.node }} of {{ $labels.pipeline }} is behind and not catching up"
          description: "Its lag is {{ $value | humanizeDuration }}."

      - alert: PenstockHeadStuck
        expr: penstock_source_head_age_seconds > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The node of source {{ $labels.node }} of {{ $labels.pipeline }} has an old head"
          description: "Its newest block is {{ $value | humanizeDuration }} old. Compare it with another node."

      - alert: PenstockFinalityStalled
        expr: changes(penstock_source_finalized[15m]) == 0 and changes(penstock_source_newest[15m]) > 0
        for: 45m
        labels: {severity: warning}
        annotations:
          summary: "No block has become final for source {{ $labels.node }} of {{ $labels.pipeline }}"
          description: "The chain grows, but sinks that wait for finality have had nothing for an hour."

      - alert: PenstockEndpointErrors
        expr: >-
          sum without (method) (rate(penstock_rpc_errors_total[5m]))
          / sum without (method) (rate(penstock_rpc_calls_total[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.endpoint }} fails {{ $value | humanizePercentage }} of its calls"
          description: "Check the provider's status and your plan's limits."

      - alert: PenstockDeadLetters
        expr: penstock_sink_dead_letters > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.node }} of {{ $labels.pipeline }} has put {{ $value }} rows aside"
          description: "penstock dead-letters gives the reasons, and penstock replay offers them again."

      - alert: PenstockHistoryFailed
        expr: penstock_backfill_keys_failed > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Keys of table {{ $labels.node }} of {{ $labels.pipeline }} lack their history"
          description: "The table _penstock_backfills gives the cause."

      - alert: PenstockOverMemoryBudget
        expr: penstock_memory_bytes > penstock_memory_budget_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Pipeline {{ $labels.pipeline }} holds more memory than its budget"
          description: "Give it a larger resource_size."
