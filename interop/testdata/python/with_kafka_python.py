"""Takes one step with kafka-python, and prints its result as JSON: ADDRESS STEP."""

import json
import sys

from kafka import TopicPartition, admin, errors

client = admin.KafkaAdminClient(bootstrap_servers=sys.argv[1])


def refusal(call):
    try:
        call()
    except errors.KafkaError as error:
        return str(error)
    return None


def alter(kind, name, edits):
    result = client.alter_configs([admin.ConfigResource(kind, name, edits)])[kind][name]
    return None if result == "OK" else result


def settings(kind, name):
    described = client.describe_configs([admin.ConfigResource(kind, name)], config_filter="all")[kind][name]
    return {key: {"value": c["value"], "sensitive": c["is_sensitive"]} for key, c in described.items()}


def create():
    client.create_topics({"orders": {"assignments": {0: [1, 2]}, "configs": {"segment.ms": "5"}}}, wait_for_metadata=True)
    return refusal(lambda: client.create_topics({"bad": {"configs": {"retention.ms": "soon"}}}))


def expand():
    client.create_partitions({"orders": 2})


def describe():
    partitions = sorted(client.describe_topics(["orders"])[0]["partitions"], key=lambda p: p["partition_index"])
    return [{"leader": p["leader_id"], "replicas": p["replica_nodes"]} for p in partitions]


def topic_settings():
    return settings("topic", "orders")


def broker_settings():
    return settings("broker", "2")


def change_topic():
    return alter("topic", "orders", {"retention.ms": "1000", "cleanup.policy": ("append", "compact"), "segment.ms": ("delete", None)})


def append_to_number():
    return alter("topic", "orders", {"retention.ms": ("append", "5")})


def change_broker():
    return alter("broker", "2", {"ssl.keystore.password": "s3cret", "log.retention.ms": "7"})


def reassign():
    refused = client.alter_partition_reassignments({TopicPartition("orders", 0): [3, 1]})
    assert list(refused.values()) == [None], refused
    return client.list_partition_reassignments()[TopicPartition("orders", 0)]["adding_replicas"]


def elect():
    client.elect_leaders(0, {"orders": [0]})


def access_lists():
    topics = admin.ResourcePatternFilter(admin.ResourceType.ANY, None, admin.ACLResourcePatternType.ANY)
    return refusal(lambda: client.describe_acls(admin.ACLFilter(None, None, admin.ACLOperation.ANY, admin.ACLPermissionType.ANY, topics)))


def delete():
    client.delete_topics(["orders"])


print(json.dumps(globals()[sys.argv[2]]()))
client.close()
