//go:build linux && long

package kv_test

import (
	"testing"
	"time"

	"github.com/regent/regent/internal/testserver"
)

func TestTheClusterRepairsAndBalancesItselfAtFullSize(t *testing.T) {
	repairsAndBalances(t, 120, 40*time.Millisecond, testserver.Kinds()...)
}

func TestFaultsAtFullSize(t *testing.T) { faults(t, testserver.Kinds()...) }
