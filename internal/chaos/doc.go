// Package chaos holds the long test that `make chaos` runs: node processes on a
// three-server ZooKeeper ensemble and on a three-member etcd cluster, under
// random faults and operator actions. It needs Linux and the build tag "chaos".
//
// Each node appends its writes to the store, their outcomes and the roles that its
// handler gets to one journal, and a checker follows that journal as it grows. The
// run goes in rounds. After each, the faults end, the cluster must converge, and
// the two nodes that are never killed are measured, as controller and not.
//
// REGENT_CHAOS_TIME is how long faults go on (default 30m). REGENT_CHAOS_SEED
// repeats a sequence of faults, though not their timing against the processes. A
// run that fails keeps its journal and logs, and says where.
package chaos
