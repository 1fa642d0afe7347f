"""Takes one step with confluent-kafka, and prints its result as JSON: ADDRESS STEP."""

import json
import sys

from confluent_kafka import ElectionType, KafkaException, TopicCollection, TopicPartition, admin

client = admin.AdminClient({"bootstrap.servers": sys.argv[1]})
Op = admin.AlterConfigOpType


def only(futures):
    (future,) = futures.values()
    return future.result()


def refusal(call):
    try:
        call()
    except KafkaException as error:
        return str(error)
    return None


def alter(kind, name, *edits):
    entries = [admin.ConfigEntry(key, value, incremental_operation=op) for op, key, value in edits]
    return refusal(lambda: only(client.incremental_alter_configs([admin.ConfigResource(kind, name, incremental_configs=entries)])))


def settings(kind, name):
    described = only(client.describe_configs([admin.ConfigResource(kind, name)]))
    return {key: {"value": c.value, "sensitive": c.is_sensitive} for key, c in described.items()}


def create():
    only(client.create_topics([admin.NewTopic("orders", 1, replica_assignment=[[1, 2]], config={"segment.ms": "5"})]))
    return refusal(lambda: only(client.create_topics([admin.NewTopic("bad", config={"retention.ms": "soon"})])))


def expand():
    only(client.create_partitions([admin.NewPartitions("orders", 2)]))


def describe():
    partitions = only(client.describe_topics(TopicCollection(["orders"]))).partitions
    return [{"leader": p.leader.id, "replicas": [r.id for r in p.replicas]} for p in partitions]


def topic_settings():
    return settings("topic", "orders")


def broker_settings():
    return settings("broker", "2")


def change_topic():
    return alter("topic", "orders", (Op.SET, "retention.ms", "1000"), (Op.APPEND, "cleanup.policy", "compact"), (Op.DELETE, "segment.ms", None))


def append_to_number():
    return alter("topic", "orders", (Op.APPEND, "retention.ms", "5"))


def change_broker():
    return alter("broker", "2", (Op.SET, "ssl.keystore.password", "s3cret"), (Op.SET, "log.retention.ms", "7"))


def elect():
    refused = client.elect_leaders(ElectionType.PREFERRED, [TopicPartition("orders", 0)]).result()
    assert list(refused.values()) == [None], refused


def access_lists():
    anything = admin.AclBindingFilter(
        admin.ResourceType.ANY, None, admin.ResourcePatternType.ANY, None, None, admin.AclOperation.ANY, admin.AclPermissionType.ANY
    )
    assert "not supported" in refusal(lambda: client.describe_acls(anything).result())
    return refusal(lambda: only(client.delete_acls([anything])))


def delete():
    only(client.delete_topics(["orders"]))


print(json.dumps(globals()[sys.argv[2]]()))
