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

      # With no series left, no other rule can fire. A cluster is remembered for a day, and after
      # that it is missed only if no other cluster reports.
      - alert: RegentNoMetrics
        expr: |
          (count by (job) (last_over_time(regent_node_alive[1d])) unless count by (job) (regent_node_alive))
          or absent_over_time(regent_node_alive[1d])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No node of the cluster is being scraped. All are down, or service discovery has dropped them.

      # A counter shows no increase for an election that came before the node's first scrape, so
      # the time counts. A node that lacks that series is judged by a counter that starts above 0.
      - alert: RegentUncleanElection
        expr: |
          count by (job) (
            increase(regent_controller_unclean_elections_total[10m]) > 0
            or time() - (max_over_time(regent_controller_unclean_election_timestamp_seconds[10m]) > 0) < 600
            or (
              max_over_time(regent_controller_unclean_elections_total[10m]) > 0
              unless regent_controller_unclean_elections_total offset 10m
              unless max_over_time(regent_controller_unclean_election_timestamp_seconds[10m])
            )
          )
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

      # The controller knows of a broker whose own target service discovery has dropped.
      - alert: RegentBrokerDown
        expr: count by (job, broker) (regent_controller_broker_down_timestamp_seconds)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Broker {{ $labels.broker }} is down. Start it, or remove it with regent brokers remove."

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
