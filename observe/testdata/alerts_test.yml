# For "promtool test rules". The job "well" must never fire.
rule_files: [../alerts.yml]
evaluation_interval: 15s
tests:
  - interval: 1m
    input_series:
      - {series: 'regent_controller_offline_partitions{job="ill",instance="a"}', values: 0 0 3x5 0x5}
      - {series: 'regent_controller_offline_partitions{job="ill",instance="b"}', values: 0x20}
      - {series: 'regent_controller_offline_partitions{job="well",instance="a"}', values: 0x20}
      - {series: 'regent_controller_active{job="ill",instance="a"}', values: 1 1 0x20}
      - {series: 'regent_controller_active{job="well",instance="a"}', values: 1 1 0x20}
      - {series: 'regent_controller_active{job="well",instance="b"}', values: 0 0 0 1x20}
      - {series: 'regent_controller_unclean_elections_total{job="ill",instance="a"}', values: 0 0 1x20}
      - {series: 'regent_controller_unclean_elections_total{job="well",instance="a"}', values: 4 4 0x20}
      - {series: 'regent_controller_unclean_election_timestamp_seconds{job="well",instance="a"}', values: -900 -900 0x20}
      - {series: 'regent_node_problem{job="ill",instance="a"}', values: 0 1x20}
      - {series: 'regent_node_problem{job="well",instance="a"}', values: 0x20}
      - {series: 'regent_node_registered{job="ill",instance="a"}', values: 1 0x20}
      - {series: 'regent_node_registered{job="well",instance="a"}', values: 1 0 1x20}
      - {series: 'regent_node_alive{job="dead",instance="a"}', values: 1 stale}
      - {series: 'up{job="dead",instance="a"}', values: 1 0x20}
      - {series: 'up{job="not-regent",instance="a"}', values: 0x20}
      - {series: 'regent_controller_under_replicated_partitions{job="ill",instance="a"}', values: 2x20}
      - {series: 'regent_controller_under_replicated_partitions{job="well",instance="a"}', values: 0x5 2x8 0x5}
      - {series: 'regent_controller_unreadable_nodes{job="ill",instance="a"}', values: 1x20}
      - {series: 'regent_controller_unreadable_nodes{job="well",instance="a"}', values: 0x20}
      - {series: 'regent_controller_stalled_nodes{job="ill",instance="a"}', values: 1x20}
      - {series: 'regent_controller_stalled_nodes{job="well",instance="a"}', values: 0x20}
      - {series: 'regent_store_call_seconds_bucket{job="ill",call="heartbeat",le="1"}', values: 0+10x20}
      - {series: 'regent_store_call_seconds_bucket{job="ill",call="heartbeat",le="5"}', values: 0+20x20}
      - {series: 'regent_store_call_seconds_bucket{job="ill",call="heartbeat",le="+Inf"}', values: 0+20x20}
      - {series: 'regent_store_call_seconds_bucket{job="well",call="heartbeat",le="1"}', values: 0+19x20}
      - {series: 'regent_store_call_seconds_bucket{job="well",call="heartbeat",le="5"}', values: 0+20x20}
      - {series: 'regent_store_call_seconds_bucket{job="well",call="heartbeat",le="+Inf"}', values: 0+20x20}
    alert_rule_test:
      - {alertname: RegentOfflinePartitions, eval_time: 1m}
      - alertname: RegentOfflinePartitions
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: ill, severity: critical}
            exp_annotations: {summary: "Partitions without a leader: 3. See regent topics describe --offline."}
      - {alertname: RegentOfflinePartitions, eval_time: 9m}
      - alertname: RegentNoController
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: ill, severity: critical}
            exp_annotations: {summary: "No node is the active controller, so nothing is repaired."}
      - alertname: RegentUncleanElection
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: ill, severity: critical}
            exp_annotations: {summary: "A replica that was not in sync became leader, so data may be lost."}
      - {alertname: RegentUncleanElection, eval_time: 15m}
      - alertname: RegentNodeProblem
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: ill, instance: a, severity: critical}
            exp_annotations: {summary: The node needs an operator. Its log says why.}
      - alertname: RegentNodeAway
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: ill, instance: a, severity: warning}
            exp_annotations: {summary: "The node is down, or has no live session with the store."}
          - exp_labels: {job: dead, instance: a, severity: warning}
            exp_annotations: {summary: "The node is down, or has no live session with the store."}
      - alertname: RegentUnderReplicatedPartitions
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: ill, severity: warning}
            exp_annotations: {summary: "Partitions with a replica out of sync: 2."}
      - alertname: RegentUnreadableNodes
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: ill, severity: warning}
            exp_annotations: {summary: "Nodes in the store that cannot be parsed: 1. See regent status."}
      - alertname: RegentStalledNodes
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: ill, severity: warning}
            exp_annotations: {summary: "Nodes that the controller's updates do not reach: 1. See regent status."}
      - alertname: RegentStoreSlow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: ill, severity: warning}
            exp_annotations: {summary: "A tenth of the heartbeats take over a second, so sessions are at risk."}

  - name: service discovery drops targets
    interval: 1m
    input_series:
      - {series: 'regent_node_alive{job="dropped",instance="a"}', values: 1 1 stale}
      - {series: 'regent_node_alive{job="well",instance="a"}', values: 1 1 stale}
      - {series: 'regent_node_alive{job="well",instance="b"}', values: 1x20}
      - {series: 'regent_controller_broker_down_timestamp_seconds{job="ill",instance="a",broker="2"}', values: 1x5 stale}
      - {series: 'regent_controller_broker_down_timestamp_seconds{job="ill",instance="b",broker="2"}', values: _x5 1x15}
      - {series: 'regent_controller_broker_down_timestamp_seconds{job="well",instance="b",broker="1"}', values: 1x3 stale}
    alert_rule_test:
      - {alertname: RegentNoMetrics, eval_time: 1m}
      - alertname: RegentNoMetrics
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: dropped, severity: critical}
            exp_annotations: &nothing {summary: "No node of the cluster is being scraped. All are down, or service discovery has dropped them."}
      - alertname: RegentBrokerDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: ill, broker: "2", severity: warning}
            exp_annotations: {summary: "Broker 2 is down. Start it, or remove it with regent brokers remove."}

  - name: service discovery never finds a target
    interval: 1m
    input_series: [{series: 'up{job="not-regent",instance="a"}', values: 1x5}]
    alert_rule_test:
      - alertname: RegentNoMetrics
        eval_time: 2m
        exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: *nothing}]

  - name: an unclean election comes before the first scrape
    interval: 1m
    input_series:
      - {series: 'regent_controller_unclean_elections_total{job="new",instance="a"}', values: _x20 1x20}
      - {series: 'regent_controller_unclean_election_timestamp_seconds{job="new",instance="a"}', values: _x20 1200x20}
      - {series: 'regent_controller_unclean_elections_total{job="released",instance="a"}', values: _x20 1x20}
      # The node restarts, and has counted as many again by its next scrape.
      - {series: 'regent_controller_unclean_elections_total{job="restarted",instance="a"}', values: 1x40}
      - {series: 'regent_controller_unclean_election_timestamp_seconds{job="restarted",instance="a"}', values: 1x19 1200x20}
      # Prometheus was away, and the election is an old one.
      - {series: 'regent_controller_unclean_elections_total{job="well",instance="a"}', values: _x20 1x20}
      - {series: 'regent_controller_unclean_election_timestamp_seconds{job="well",instance="a"}', values: _x20 1x20}
    alert_rule_test:
      - {alertname: RegentUncleanElection, eval_time: 19m}
      - alertname: RegentUncleanElection
        eval_time: 21m
        exp_alerts:
          - exp_labels: {job: new, severity: critical}
            exp_annotations: &unclean {summary: "A replica that was not in sync became leader, so data may be lost."}
          - {exp_labels: {job: released, severity: critical}, exp_annotations: *unclean}
          - {exp_labels: {job: restarted, severity: critical}, exp_annotations: *unclean}
      - {alertname: RegentUncleanElection, eval_time: 31m}
