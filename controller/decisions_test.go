package controller_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/regenttest"
)

func TestLeaderChangesTooManyToListAreCountedWithTheirReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := startWaves(t, regenttest.Config{})
		require.NoError(t, c.Kill(t.Context(), 1))
		time.Sleep(time.Second) // virtual; the report follows by a fraction of that

		status, err := c.Client().Status(t.Context())
		require.NoError(t, err)
		decisions := status.Report.Decisions
		require.Equal(t, "20 more leaders changed: broker 1's session ended", decisions[len(decisions)-1].Text)
		require.Regexp(t, `^leader 1 to [23]: broker 1's session ended$`, decisions[len(decisions)-2].Text)
	})
}
