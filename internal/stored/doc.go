// Package stored tests that this version opens what earlier ones stored.
//
// Each folder in testdata holds one cluster as a release left it when all its nodes
// died in the middle of their work: in ZooKeeper, in etcd, in PostgreSQL, and as the
// embedded store's folder. A recording is never changed. When the format grows, add one:
//
//	go test ./internal/stored -run 'TestRecord$' -record NAME
//
// With -compact, the recorded cluster has the compact layout, and with -shards a single-owner topic.
package stored
