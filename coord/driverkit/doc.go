// Package driverkit holds the parts of a [coord.Driver] that are the same on
// every store. Each stands alone, so a driver takes those that it needs:
//
//   - [Plan] applies the tree's rules to a transaction, and names the operation
//     that fails.
//   - [Life] makes the end of a session final, and ends its calls.
//   - [Generation] voids a transaction whose outcome is unknown.
//   - [Watches] keeps the watches, and knows which of them a write concerns.
//
// Packages memory, etcd and postgres are built on it. Programs that only use a
// store do not need it.
package driverkit
