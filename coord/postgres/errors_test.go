package postgres

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"

	"github.com/regent/regent/coord"
)

func TestOnlyAFullQueueIsBlamedOnAListener(t *testing.T) {
	full := classify(&pgconn.PgError{Code: "54000", Routine: "PreCommit_Notify", Message: "too many notifications in the NOTIFY queue"})
	assert.ErrorIs(t, full, coord.ErrNoSpace)
	assert.ErrorContains(t, full, "end the connection that listens")

	wraparound := classify(&pgconn.PgError{Code: "54000", Routine: "GetNewTransactionId", Message: "not accepting commands"})
	assert.EqualError(t, wraparound, coord.ErrNoSpace.Error()+": not accepting commands")
}
