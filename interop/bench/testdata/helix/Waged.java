// WAGED's model has no public constructors, and its dry runs need a ZooKeeper. So this class
// stands in the model's package.
package org.apache.helix.controller.rebalancer.waged.model;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.helix.controller.rebalancer.waged.RebalanceAlgorithm;
import org.apache.helix.controller.rebalancer.waged.constraints.ConstraintBasedAlgorithmFactory;
import org.apache.helix.model.ClusterConfig;
import org.apache.helix.model.InstanceConfig;
import org.apache.helix.model.Partition;
import org.apache.helix.model.ResourceAssignment;
import org.apache.helix.model.ResourceConfig;

/** Reads one cluster from each line of JSON, and answers with WAGED's placement and its time. */
public final class Waged {
  // With one state, no replica is moved for the sake of being a leader.
  private static final String STATE = "ONLINE";
  private static final ObjectMapper JSON = new ObjectMapper();

  public static void main(String[] args) throws Exception {
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = in.readLine()) != null; ) {
      System.out.println(JSON.writeValueAsString(place(JSON.readTree(line))));
    }
  }

  private static Map<String, Object> place(JsonNode cluster) throws Exception {
    ClusterConfig config = new ClusterConfig("bench");
    config.setTopologyAwareEnabled(true);
    config.setTopology("/zone/instance");
    config.setFaultZoneType("zone");
    config.setInstanceCapacityKeys(new ArrayList<>(amounts(cluster.get("brokers").get(0).get("capacity")).keySet()));

    Set<AssignableNode> nodes = new HashSet<>();
    for (JsonNode broker : cluster.get("brokers")) {
      String name = broker.get("name").asText();
      InstanceConfig instance = new InstanceConfig(name);
      instance.setDomain("zone=" + broker.get("rack").asText() + ",instance=" + name);
      instance.setInstanceCapacityMap(amounts(broker.get("capacity")));
      nodes.add(new AssignableNode(config, instance, name));
    }

    Set<AssignableReplica> replicas = new HashSet<>();
    Map<String, ResourceAssignment> present = new HashMap<>();
    for (JsonNode p : cluster.get("partitions")) {
      String topic = p.get("topic").asText();
      String name = p.get("name").asText();
      ResourceConfig resource = new ResourceConfig(topic);
      resource.setPartitionCapacityMap(Map.of(ResourceConfig.DEFAULT_PARTITION_KEY, amounts(p.get("load"))));
      Map<String, String> holders = new HashMap<>();
      for (JsonNode holder : p.get("replicas")) {
        holders.put(holder.asText(), STATE);
        replicas.add(new AssignableReplica(config, resource, name, STATE, 1));
      }
      present.computeIfAbsent(topic, ResourceAssignment::new).addReplicaMap(new Partition(name), holders);
    }

    ClusterModel model = new ClusterModel(new ClusterContext(replicas, nodes, present, present), replicas, nodes);
    RebalanceAlgorithm algorithm = ConstraintBasedAlgorithmFactory.getInstance(ClusterConfig.DEFAULT_GLOBAL_REBALANCE_PREFERENCE);
    long began = System.nanoTime();
    OptimalAssignment result = algorithm.calculate(model);
    long nanos = System.nanoTime() - began;

    Map<String, List<String>> placed = new HashMap<>();
    for (ResourceAssignment assignment : result.getOptimalResourceAssignment().values()) {
      for (Partition p : assignment.getMappedPartitions()) {
        placed.put(p.getPartitionName(), new ArrayList<>(assignment.getReplicaMap(p).keySet()));
      }
    }
    return Map.of("nanos", nanos, "placed", placed);
  }

  private static Map<String, Integer> amounts(JsonNode object) {
    Map<String, Integer> amounts = new HashMap<>();
    object.fields().forEachRemaining(field -> amounts.put(field.getKey(), field.getValue().asInt()));
    return amounts;
  }
}
