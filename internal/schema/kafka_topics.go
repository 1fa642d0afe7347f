package schema

// kafkaTopics returns the settings of Kafka's topics, without the two that Regent declares.
func kafkaTopics() []declaration {
	return []declaration{
		list("cleanup.policy", "delete").oneOf("compact", "delete").orBrokers("log.cleanup.policy").
			means("What becomes of old records: delete drops them by age or size, and compact keeps the last one of each key."),
		integer("compression.gzip.level", "-1").from(-1).to(9).orBrokers("compression.gzip.level").
			means("How hard gzip works, from 1 to 9. With -1 it chooses."),
		integer("compression.lz4.level", "9").from(1).to(17).orBrokers("compression.lz4.level").
			means("How hard lz4 works."),
		text("compression.type", "producer").oneOf("uncompressed", "zstd", "lz4", "snappy", "gzip", "producer").orBrokers("compression.type").
			means("The codec of stored batches. With producer, each stays as it was sent."),
		integer("compression.zstd.level", "3").from(-131072).to(22).orBrokers("compression.zstd.level").
			means("How hard zstd works."),
		long("delete.retention.ms", "86400000").from(0).orBrokers("log.cleaner.delete.retention.ms").
			means("Milliseconds for which compaction leaves a tombstone for readers to see."),
		long("file.delete.delay.ms", "60000").from(0).orBrokers("log.segment.delete.delay.ms").
			means("Milliseconds between dropping a segment and removing its file."),
		long("flush.messages", maxInt64).from(1).orBrokers("log.flush.interval.messages").
			means("A log is synced to disk after this many records."),
		long("flush.ms", maxInt64).from(0).orBrokers("log.flush.interval.ms").
			means("A log is synced to disk after this many milliseconds."),
		list("follower.replication.throttled.replicas", "").
			means("The replicas that fetch at a limited rate, each as PARTITION:BROKER, or * for all."),
		integer("index.interval.bytes", "4096").from(0).orBrokers("log.index.interval.bytes").
			means("Bytes of records between two entries of the offset index."),
		list("leader.replication.throttled.replicas", "").
			means("The replicas that feed followers at a limited rate, each as PARTITION:BROKER, or * for all."),
		long("local.retention.bytes", "-2").from(-2).orBrokers("log.local.retention.bytes").
			means("With remote storage, the bytes of a partition that stay on the broker's disk. With -2 it follows retention.bytes."),
		long("local.retention.ms", "-2").from(-2).orBrokers("log.local.retention.ms").
			means("With remote storage, the milliseconds that records stay on the broker's disk. With -2 it follows retention.ms."),
		long("max.compaction.lag.ms", maxInt64).from(1).orBrokers("log.cleaner.max.compaction.lag.ms").
			means("A record that is this many milliseconds old makes its log due for compaction."),
		integer("max.decompressed.message.bytes", "2147483639").from(1).to(2147483639).orBrokers("max.decompressed.message.bytes").
			means("A limit on the bytes that compressed records may unpack to."),
		integer("max.message.bytes", "1048588").from(0).orBrokers("message.max.bytes").
			means("A batch of more bytes than this, as compressed, is refused."),
		boolean("message.downconversion.enable", "true").orBrokers("log.message.downconversion.enable").
			means("Whether records are rewritten for consumers that know only an older format."),
		text("message.format.version", "3.0-IV1").
			means("The Kafka release whose record format is written. Kafka ignores it from protocol 3.0 on."),
		long("message.timestamp.after.max.ms", maxInt64).from(0).orBrokers("log.message.timestamp.after.max.ms").
			means("A record dated more milliseconds than this ahead of the broker's clock is refused."),
		long("message.timestamp.before.max.ms", maxInt64).from(0).orBrokers("log.message.timestamp.before.max.ms").
			means("A record dated more milliseconds than this behind the broker's clock is refused."),
		long("message.timestamp.difference.max.ms", maxInt64).from(0).orBrokers("log.message.timestamp.difference.max.ms").
			means("The older, single limit on how far a record's date may be from the broker's clock, either way."),
		text("message.timestamp.type", "CreateTime").oneOf("CreateTime", "LogAppendTime").orBrokers("log.message.timestamp.type").
			means("Whose clock dates a record: CreateTime for the producer, LogAppendTime for the broker."),
		float("min.cleanable.dirty.ratio", "0.5").from(0).to(1).orBrokers("log.cleaner.min.cleanable.ratio").
			means("Compaction waits until this share of a log has been written since the last time."),
		long("min.compaction.lag.ms", "0").from(0).orBrokers("log.cleaner.min.compaction.lag.ms").
			means("Compaction spares records that are younger than this many milliseconds."),
		boolean("preallocate", "false").orBrokers("log.preallocate").
			means("Whether a segment's file takes its full size from the start."),
		boolean("remote.log.copy.disable", "false").
			means("Whether copying to remote storage is stopped, while what is there stays readable."),
		boolean("remote.log.delete.on.disable", "false").
			means("Whether turning remote storage off also removes what it holds."),
		boolean("remote.storage.enable", "false").
			means("Whether closed segments are copied to remote storage."),
		long("retention.bytes", "-1").orBrokers("log.retention.bytes").
			means("A partition drops its oldest segments once it has more bytes than this. With -1 there is no limit."),
		long("retention.ms", "604800000").from(-1).orBrokers("log.retention.ms").
			means("A segment is dropped once its records are this many milliseconds old. With -1 there is no limit."),
		integer("segment.bytes", "1073741824").from(14).orBrokers("log.segment.bytes").
			means("A new segment begins when the current one reaches this many bytes."),
		integer("segment.index.bytes", "10485760").from(4).orBrokers("log.index.size.max.bytes").
			means("The most bytes that a segment's index takes."),
		long("segment.jitter.ms", "0").from(0).orBrokers("log.roll.jitter.ms").
			means("Up to this many milliseconds are taken off segment.ms at random, so that partitions do not all begin segments together."),
		long("segment.ms", "604800000").from(1).orBrokers("log.roll.ms").
			means("A new segment begins when the current one is this many milliseconds old."),
	}
}
