package health

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/regent/regent/cluster"
)

func TestEachCauseOfAStallIsRecognised(t *testing.T) {
	for _, trouble := range []error{cluster.ErrStaleControllerEpoch, io.EOF} {
		assert.True(t, SaysStalled(cluster.Note{Text: WhyStalled(trouble)}), "%v", trouble)
	}
	assert.False(t, SaysStalled(cluster.Note{Text: "is over its limit"}))
}
