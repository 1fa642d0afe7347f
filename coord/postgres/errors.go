package postgres

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/errs"
)

// The SQLSTATE codes that the driver acts on.
const (
	codeNotDurable     = "RG001" // raised by schema.sql
	codeBadValue       = "22023"
	codeReadOnly       = "25006"
	codeNotAuthorized  = "28000"
	codeWrongPassword  = "28P01"
	codeNoDatabase     = "3D000"
	codeDeadlock       = "40P01"
	codeNoPrivilege    = "42501"
	codeUnknownSetting = "42704"
	codeDuplicateTable = "42P07"
	codeDiskFull       = "53100"
	codeLimitExceeded  = "54000"
	codeLockTimeout    = "55P03"
)

// refusals are the errors that the server raises only before it commits. After
// any other, such as a cancellation, a procedure may have committed.
var refusals = map[string]error{
	codeNotDurable:     coord.ErrInvalid,
	codeBadValue:       coord.ErrInvalid,
	codeNoDatabase:     coord.ErrInvalid,
	codeUnknownSetting: coord.ErrInvalid,
	codeNotAuthorized:  coord.ErrDenied,
	codeWrongPassword:  coord.ErrDenied,
	codeNoPrivilege:    coord.ErrDenied,
	codeDiskFull:       coord.ErrNoSpace,
	codeLimitExceeded:  coord.ErrNoSpace,
	codeReadOnly:       coord.ErrUnavailable,
	codeDeadlock:       coord.ErrUnavailable,
	codeLockTimeout:    coord.ErrUnavailable,
}

var (
	errReadOnly    = errors.New("the server is read-only (a standby, or default_transaction_read_only is on), and the store needs the primary")
	errUnconfirmed = errors.New("the wait for the synchronous standby was cancelled")
	errSuperseded  = errors.New("another server has become the primary")
	errSilent      = errors.New("the server does not answer")
)

func sqlState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}

// isQueueFull tells a full queue of notifications from the other limits that share its code,
// such as that on transaction ids.
func isQueueFull(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.Code == codeLimitExceeded && pgErr.Routine == "PreCommit_Notify"
}

// refusal translates an error after which nothing was or will be applied. For
// any other it returns nil.
func refusal(err error) error {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || refusals[pgErr.Code] == nil || pgErr.SeverityUnlocalized == "PANIC" {
		return nil
	}
	if isQueueFull(err) {
		return fmt.Errorf("%w: %s: end the connection that listens and does not read, which the server's log names", coord.ErrNoSpace, pgErr.Message)
	}
	if refusals[pgErr.Code] == coord.ErrInvalid { //nolint:errorlint // the table holds the bare errors
		return unsuitable("%s", pgErr.Message)
	}
	return fmt.Errorf("%w: %s", refusals[pgErr.Code], pgErr.Message)
}

// unsuitable refuses a server that cannot keep the contract as it is set up.
func unsuitable(format string, args ...any) error {
	return fmt.Errorf("%w PostgreSQL set-up: %s", coord.ErrInvalid, fmt.Sprintf(format, args...))
}

// classify gives any failure of a call that is safe to repeat one of package
// coord's errors.
func classify(err error) error {
	if err == nil || errs.IsAny(err, coord.ErrUnavailable, coord.ErrUnknownOutcome, coord.ErrInvalid, coord.ErrDenied, coord.ErrNoSpace) {
		return err
	}
	if cause := refusal(err); cause != nil {
		return cause
	}
	return fmt.Errorf("%w: %s", coord.ErrUnavailable, oneLine(err))
}

// oneLine leaves out pgx's preamble, and its repetition of a failure with and
// without TLS.
func oneLine(err error) string {
	if connectErr, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		err = connectErr.Unwrap()
	}
	text := err.Error()
	first, rest, _ := strings.Cut(text, "\n")
	if first == rest {
		return first
	}
	return strings.ReplaceAll(text, "\n", "; ")
}
