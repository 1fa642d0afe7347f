package schema

// kafkaBrokers returns the settings that Kafka's brokers can change while they run, without
// those that are defaults for topics.
func kafkaBrokers() []declaration {
	return []declaration{
		list("advertised.listeners", "").
			means("The addresses that others are told to dial, each as NAME://HOST:PORT."),
		integer("background.threads", "10").from(1).
			means("Threads for periodic housekeeping."),
		list("config.providers", "").
			means("Names of the plug-ins that fill in placeholders in other settings."),
		long("follower.replication.throttled.rate", "").from(0).
			means("Bytes a second that its throttled replicas may fetch, together."),
		long("leader.replication.throttled.rate", "").from(0).
			means("Bytes a second that its throttled replicas may send to followers, together."),
		text("listener.security.protocol.map", "SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT").
			means("How each listener is secured, as NAME:PROTOCOL with commas between."),
		list("listeners", "PLAINTEXT://:9092").
			means("The addresses that Kafka binds, each as NAME://HOST:PORT."),
		long("log.cleaner.backoff.ms", "15000").from(0).
			means("Milliseconds that compaction pauses when it finds no work."),
		long("log.cleaner.dedupe.buffer.size", "134217728").
			means("Bytes that compaction's threads share for remembering keys."),
		float("log.cleaner.io.buffer.load.factor", "0.9").
			means("How full compaction's table of keys may get."),
		integer("log.cleaner.io.buffer.size", "524288").from(0).
			means("Bytes that compaction's threads share for reading and writing."),
		float("log.cleaner.io.max.bytes.per.second", "1.7976931348623157E308").
			means("Bytes a second that compaction may read and write."),
		integer("log.cleaner.threads", "1").from(0).
			means("Threads that compact logs."),
		integer("max.connection.creation.rate", maxInt32).from(0).
			means("New connections that it accepts in a second."),
		integer("max.connections", maxInt32).from(0).
			means("Connections that it keeps open at once."),
		integer("max.connections.per.ip", maxInt32).from(0).
			means("Connections that it keeps open at once from one address."),
		text("max.connections.per.ip.overrides", "").
			means("Exceptions to max.connections.per.ip, as HOST:COUNT with commas between."),
		list("metric.reporters", "").
			means("The Java classes that publish its metrics."),
		integer("num.io.threads", "8").from(1).
			means("Threads that carry out requests."),
		integer("num.network.threads", "3").from(1).
			means("Threads of each listener that read and write sockets."),
		integer("num.recovery.threads.per.data.dir", "1").from(1).
			means("Threads that open and close the logs of each data folder."),
		integer("num.replica.fetchers", "1").
			means("Threads that copy from each other broker."),
		text("principal.builder.class", "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder").
			means("The Java class that says which user a connection belongs to."),
		integer("producer.id.expiration.ms", "86400000").from(1).
			means("Milliseconds after which an idle producer is forgotten."),
		integer("remote.fetch.max.wait.ms", "500").from(1).
			means("Milliseconds that a fetch waits for remote storage."),
		long("remote.list.offsets.request.timeout.ms", "30000").from(1).
			means("Milliseconds that a search for an offset waits for remote storage."),
		long("remote.log.index.file.cache.total.size.bytes", "1073741824").from(1).
			means("Bytes of local disk for the indexes of remote segments."),
		integer("remote.log.manager.copier.thread.pool.size", "10").from(1).
			means("Threads that upload segments."),
		long("remote.log.manager.copy.max.bytes.per.second", maxInt64).from(1).
			means("Bytes a second that it may upload to remote storage."),
		integer("remote.log.manager.expiration.thread.pool.size", "10").from(1).
			means("Threads that remove old remote segments."),
		long("remote.log.manager.fetch.max.bytes.per.second", maxInt64).from(1).
			means("Bytes a second that it may download from remote storage."),
		integer("remote.log.manager.follower.thread.pool.size", "2").from(1).
			means("Threads with which followers learn how far uploads have come."),
		integer("remote.log.reader.threads", "10").from(1).
			means("Threads that download from remote storage."),
		long("replica.alter.log.dirs.io.max.bytes.per.second", "").from(0).
			means("Bytes a second that it may copy between its own data folders."),
		list("sasl.enabled.mechanisms", "GSSAPI").
			means("The SASL mechanisms that clients may log in with."),
		secret("sasl.jaas.config").
			means("The login module for SASL, with its options and credentials."),
		text("sasl.kerberos.kinit.cmd", "/usr/bin/kinit").
			means("The program that fetches Kerberos tickets."),
		long("sasl.kerberos.min.time.before.relogin", "60000").
			means("The least milliseconds between two Kerberos logins."),
		list("sasl.kerberos.principal.to.local.rules", "DEFAULT").
			means("Rules that turn a Kerberos principal into a user's name. The first that matches counts."),
		text("sasl.kerberos.service.name", "").
			means("What Kerberos calls the brokers."),
		float("sasl.kerberos.ticket.renew.jitter", "0.05").
			means("A random share of a ticket's life, up to this, is added to the wait for its renewal."),
		float("sasl.kerberos.ticket.renew.window.factor", "0.8").
			means("A ticket is renewed after this share of its life."),
		integer("sasl.login.refresh.buffer.seconds", "300").from(-32768).to(32767).
			means("A credential is renewed at least this many seconds before it expires."),
		integer("sasl.login.refresh.min.period.seconds", "60").from(-32768).to(32767).
			means("The least seconds between two renewals of a credential."),
		float("sasl.login.refresh.window.factor", "0.8").
			means("A credential is renewed after this share of its life."),
		float("sasl.login.refresh.window.jitter", "0.05").
			means("A random share of a credential's life, up to this, is added to the wait for its renewal."),
		text("sasl.mechanism.inter.broker.protocol", "GSSAPI").
			means("The SASL mechanism with which brokers log in to each other."),
		list("ssl.cipher.suites", "").
			means("The TLS cipher suites that it accepts. With none, Java's apply."),
		text("ssl.client.auth", "none").oneOf("required", "requested", "none").
			means("Whether a client must show a certificate, may show one, or is not asked."),
		list("ssl.enabled.protocols", "TLSv1.2,TLSv1.3").
			means("The versions of TLS that it accepts."),
		text("ssl.endpoint.identification.algorithm", "https").
			means("With https, a peer's certificate must name its host. An empty value turns that check off."),
		text("ssl.engine.factory.class", "").
			means("A Java class that sets up TLS in place of Kafka's own."),
		secret("ssl.key.password").
			means("Unlocks the private key."),
		text("ssl.keymanager.algorithm", "SunX509").
			means("Java's name for the way in which its own certificate is picked."),
		secret("ssl.keystore.certificate.chain").
			means("Its own certificates as PEM text, in place of a file."),
		secret("ssl.keystore.key").
			means("Its private key as PEM text, in place of a file."),
		text("ssl.keystore.location", "").
			means("The file with its key and certificates."),
		secret("ssl.keystore.password").
			means("Unlocks the file with its key and certificates."),
		text("ssl.keystore.type", "JKS").
			means("The format of its key and certificates, such as JKS, PKCS12 or PEM."),
		text("ssl.protocol", "TLSv1.3").
			means("The version of TLS that it asks Java for."),
		text("ssl.provider", "").
			means("The Java security provider that implements TLS."),
		text("ssl.secure.random.implementation", "").
			means("Java's name for the source of random numbers in TLS."),
		text("ssl.trustmanager.algorithm", "PKIX").
			means("Java's name for the way in which a peer's certificate is checked."),
		secret("ssl.truststore.certificates").
			means("The authorities that it trusts as PEM text, in place of a file."),
		text("ssl.truststore.location", "").
			means("The file with the authorities that it trusts."),
		secret("ssl.truststore.password").
			means("Unlocks the file with the authorities that it trusts."),
		text("ssl.truststore.type", "JKS").
			means("The format of the authorities that it trusts, such as JKS, PKCS12 or PEM."),
		boolean("transaction.partition.verification.enable", "true").
			means("Whether a leader asks the coordinator before it takes a transaction's first write."),
	}
}
