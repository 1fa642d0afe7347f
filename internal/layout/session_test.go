package layout_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

func TestARegistrationStatesItsSessionTimeout(t *testing.T) {
	plain := layout.EncodeBroker(cluster.Broker{ID: 1, Endpoints: []cluster.Endpoint{{Host: "h", Port: 1}}}, time.Now())
	_, stated := layout.SessionTimeout(plain)
	assert.False(t, stated)

	data := layout.WithSessionTimeout(plain, 40*time.Second)
	timeout, stated := layout.SessionTimeout(data)
	assert.True(t, stated)
	assert.Equal(t, 40*time.Second, timeout)
	_, err := layout.DecodeBroker(1, coord.Node{Data: data})
	require.NoError(t, err)
}
