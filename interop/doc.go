// Package interop holds the tests that run Regent beside real Kafka: each under the other's
// controller, the controller changing from one kind to the other, and Kafka's tools on a Regent cluster. They need Java,
// Maven and the build tag interop; see docs/kafka.md.
package interop
