package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

const root = "../../.."

func TestEachBugStillFitsItsFile(t *testing.T) {
	for _, m := range mutants {
		_, err := m.source(root)
		require.NoError(t, err, m.name)
	}
}

func TestABugThatNoLongerFitsIsAnError(t *testing.T) {
	_, err := mutant{file: "fsm/leader.go", old: "text that is not there"}.source(root)
	require.ErrorContains(t, err, "0 times")
}
