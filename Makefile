GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
# Build tags of the long runs, so that their code is checked too.
TAGS := interop,chaos,ensemble

.PHONY: test servers check lint ensemble

# Every test, on real ZooKeeper and real etcd.
test: servers
	go test -race -timeout 15m ./...

servers:
	@scripts/install-zookeeper.sh
	@scripts/require.sh kcat kcat
	@scripts/require.sh openssl openssl

# The type checker, on all code.
check:
	go build ./...
	go vet -tags $(TAGS) ./...

lint:
	go run $(GOLANGCI_LINT) run ./...
