# Prometheus alert rules for Regent. They take each scrape job for one cluster.
groups:
  - name: regent
    rules:
      - alert: RegentOfflinePartitions
        expr: max by (job) (regent_controller_offline_partitions) > 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "Partitions without a leader: {{ $value }}. See regent topics describe --offline."

      - alert: RegentNoController
        expr: sum by (job) (regent_controller_active) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No node is the active controller, so nothing is repaired.

      - alert: RegentUncleanElection
        expr: sum by (job) (increase(regent_controller_unclean_elections_total[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A replica that was not in sync became leader, so data may be lost.

      - alert: RegentNodeProblem
        expr: regent_node_problem == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The node needs an operator. Its log says why.

      # Also covers a cluster with no node left to report anything else.
      - alert: RegentNodeAway
        expr: regent_node_registered == 0 or (up == 0 and on (job) last_over_time(regent_node_alive[1d]))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The node is down, or has no live session with the store.

      - alert: RegentUnderReplicatedPartitions
        expr: max by (job) (regent_controller_under_replicated_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Partitions with a replica out of sync: {{ $value }}."

      - alert: RegentUnreadableNodes
        expr: max by (job) (regent_controller_unreadable_nodes) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Nodes in the store that cannot be parsed: {{ $value }}. See regent status."

      - alert: RegentStalledNodes
        expr: max by (job) (regent_controller_stalled_nodes) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Nodes that the controller's updates do not reach: {{ $value }}. See regent status."

      - alert: RegentStoreSlow
        expr: histogram_quantile(0.9, sum by (job, le) (rate(regent_store_call_seconds_bucket{call="heartbeat"}[5m]))) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the heartbeats take over a second, so sessions are at risk.
