// Package upgrade rolls a cluster of real processes from the last release to this tree and
// back. Run it with "make upgrade"; docs/compatibility.md says what it checks.
package upgrade
