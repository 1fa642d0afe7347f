package etcd

// OpenWithResolver is Open with a DNS resolver of the test's.
var OpenWithResolver = open
