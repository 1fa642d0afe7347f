package client_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/regent/regent/client"
)

// Programs written for the first release may compare a Recovery, or use it as a key.
func TestARecoveryCanBeCompared(t *testing.T) {
	assert.True(t, reflect.TypeFor[client.Recovery]().Comparable())
}
