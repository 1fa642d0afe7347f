GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
# Build tags of the long runs, so that their code is checked too.
TAGS := interop,chaos,ensemble,long,prometheus,browser
# The parts of the benchmark.
PARTS := Targets Failover Shards Placement Kafka Stores Scale KRaft Busy Release Costs

# The race detector watches Regent, the standard library and every other dependency but etcd and gRPC with
# their parts, which it would slow greatly. Their atomic operations stay calls, so that it still sees the order
# which they give. Tests build programs with these flags too, as other flags would compile everything again.
UNWATCHED := go.etcd.io/etcd go.etcd.io/raft go.opentelemetry.io google.golang.org golang.org/x/net
export REGENT_RACE_FLAGS := -race $(foreach p,$(UNWATCHED),'-gcflags=$p/...=-race=false -d=ssa/intrinsics/off')
# make check is what vets.
RACE_TEST := GOGC=400 GORACE="atexit_sleep_ms=0 $$GORACE" go test $(REGENT_RACE_FLAGS) -vet=off
# These take longest, so they start first.
SLOW := ./coord/etcd ./examples/kv ./coord/zookeeper ./coord/postgres ./cmd/regent ./regenttest

.PHONY: test servers java check lint api api-baseline interop interop-short sim chaos steady compact conformance mutants ensemble long prometheus browser adoption upgrade bench bench-migration

# Every test that needs no Kafka, on real ZooKeeper, etcd and PostgreSQL. Many wait for sessions to end, so
# more packages run at once than a small machine has cores.
test: servers
	@go run -exec true ./internal/testserver/etcdserver # Otherwise several tests would compile it at once.
	$(RACE_TEST) -p 4 -timeout 20m $(SLOW) ./...

servers:
	@scripts/install-zookeeper.sh
	@scripts/install-postgres.sh
	@scripts/require.sh kcat kcat
	@scripts/require.sh curl curl
	@scripts/require.sh python3 python3

java: servers
	@scripts/require.sh mvn maven

# The type checker, on all code.
check:
	go build ./...
	go vet -tags $(TAGS) ./...
	go vet -C api/check ./...

lint:
	go run $(GOLANGCI_LINT) run ./...
	cd api/check && go run $(GOLANGCI_LINT) run ./...

# The exported API and the commands against their baseline; see docs/compatibility.md.
api:
	scripts/api-check.sh

api-baseline:
	scripts/api-check.sh --write

# Against real Kafka, its tools and its Python clients; see docs/kafka.md.
interop: java
	@python3 -m pip --version >/dev/null 2>&1 || scripts/require.sh pip3 python3-pip
	$(RACE_TEST) -tags interop -count=1 -p 1 -v -timeout 60m ./interop ./interop/decisions ./interop/kafkatest

interop-short: java
	$(RACE_TEST) -tags interop -count=1 -timeout 20m -run 'TestRegentControlsKafkaBrokers|TestKafkaControlsRegentBrokers' ./interop -runs 1

# The simulation on SEEDS fresh seeds, every fault of a migration and every one-way cut, of which make test
# runs samples, and then the bugs put in on purpose; see docs/guarantees.md.
SEEDS ?= 20000
sim:
	@first=$$((1000 + $$(od -An -N4 -tu4 /dev/urandom))); range=$$first-$$((first + $(SEEDS) - 1)); echo "REGENT_SEEDS=$$range"; \
	GOGC=400 REGENT_SEEDS=$$range REGENT_KEEP="$(CURDIR)/failed-seeds" go test -count=1 -timeout 0 -run 'TestSimulation(OfShards|InTheCompactLayout)?$$' ./regenttest
	go test -count=1 -run 'AfterEachWrite|LeadersAndControllerSettle' ./regenttest -every-write -every-cut
	go run ./regenttest/internal/mutants

# Faults on real ensembles, for REGENT_CHAOS_TIME (30m).
chaos: servers
	go test -tags chaos -count=1 -parallel 3 -v -timeout 0 -skip TestSteady ./internal/chaos

# No verdict on healthy nodes, with every core saturated for REGENT_CHAOS_TIME (10m); see docs/chaos.md.
steady: servers
	go test -tags chaos -count=1 -v -timeout 0 -run TestSteady ./internal/chaos

# The full conformance suite on one server of each backend; make test runs the quick one.
conformance: servers
	REGENT_FULL_SUITE=1 $(RACE_TEST) -count=1 -p 1 -v -timeout 30m -run '^TestConformance$$' ./coord/...

# Every wrong backend of the conformance suite, which must be caught in 10 runs of 10.
mutants:
	REGENT_FULL_SUITE=1 go test -count=10 -timeout 60m -run 'MutantIsCaught' ./conformance

# The cluster tests in the compact layout, on the real stores; make test runs them on the memory store.
compact: servers
	REGENT_SUITE_LAYOUT=compact $(RACE_TEST) -count=1 -p 1 -timeout 30m -run '^TestCluster$$' ./coord/zookeeper ./coord/etcd ./coord/postgres

# The full conformance suite on replicated stores whose servers are parted, and on the installed etcd.
# Also etcd 3.5.4, PgBouncer, and a PostgreSQL whose clock steps.
ensemble: servers
	@scripts/require.sh "$${REGENT_ETCD:-etcd}" etcd-server
	@PATH="$$PATH:/usr/sbin" scripts/require.sh pgbouncer pgbouncer
	@scripts/require.sh faketime faketime
	REGENT_FULL_SUITE=1 $(RACE_TEST) -tags ensemble -count=1 -p 1 -v -timeout 60m -run 'EnsembleConformance|Installed|OldEtcd' ./coord/...

# The full size of what make test runs small: a drain of the largest topic that can be created, a day of noisy
# loads, a day of heartbeats on PostgreSQL, and on every store the key-value example's faults and balancing
# and the command's tests of signals and plans.
long: servers
	$(RACE_TEST) -tags long -count=1 -p 1 -timeout 30m -run FullSize ./regenttest ./coord/postgres ./examples/kv
	REGENT_FULL_SUITE=1 $(RACE_TEST) -count=1 -timeout 30m ./cmd/regent

# The alert rules, and a real Prometheus; see docs/monitoring.md.
prometheus: servers
	@scripts/require.sh prometheus prometheus
	$(RACE_TEST) -tags prometheus -count=1 -run TestPrometheus ./cmd/regent

# The status page in headless Chromium. SCREENSHOTS=FOLDER keeps its pictures; see docs/status-page.md.
browser:
	@scripts/require.sh chromium chromium
	@scripts/require.sh chromedriver chromium-driver
	go test -tags browser -count=1 -run TestBrowser ./statuspage -screenshots "$(abspath $(SCREENSHOTS))"

# The last commit as a release, used from outside the checkout; see docs/compatibility.md.
adoption: servers
	go test -tags long -count=1 -v -timeout 30m ./internal/adoption

# A cluster rolled from the last release to this tree and back; see docs/compatibility.md.
upgrade: servers
	$(RACE_TEST) -tags interop -count=1 -v -timeout 15m ./interop/upgrade

# Every part, or one: make bench PART=Release ARGS='-rows death -runs 5'. See docs/performance.md.
bench: $(if $(filter-out Targets Failover Placement Kafka KRaft,$(PART)),servers,java)
	$(if $(filter-out $(PARTS),$(PART))$(word 2,$(PART)),$(error PART must be one of $(PARTS), not '$(PART)'))
	go test -tags interop -timeout 0 -run '^$$' -benchtime 1x -bench '^Benchmark$(if $(PART),$(PART)$$)' ./interop/bench -args $(ARGS)

# How long a migration stops changes at 100,000 partitions, as the median of three; see docs/migration.md.
bench-migration: servers
	go test -timeout 0 -run '^$$' -benchtime 3x -bench '^BenchmarkMigration$$' . -args $(ARGS)
