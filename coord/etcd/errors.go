package etcd

import (
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/regent/regent/coord"
)

// errLearner is the answer of a member that is still joining the cluster.
var errLearner = rpctypes.Error(rpctypes.ErrGRPCNotSupportedForLearner)

// readError translates the error of a request that has changed nothing, or is safe to repeat.
func readError(err error) error {
	if err == nil || errors.Is(err, coord.ErrExpired) {
		return err
	}
	if cause := refusal(err); cause != nil {
		return cause
	}
	return fmt.Errorf("%w: %s", coord.ErrUnavailable, status.Convert(err).Message())
}

func is(err error, targets ...error) bool {
	err = rpctypes.Error(err)
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

// refusal translates an error by which etcd turned a request down. For any
// other it returns nil.
func refusal(err error) error {
	var cause error
	switch {
	case is(err, rpctypes.ErrPermissionDenied, rpctypes.ErrAuthFailed, rpctypes.ErrUserEmpty, rpctypes.ErrUserNotFound):
		cause = coord.ErrDenied
	case is(err, rpctypes.ErrNoSpace):
		cause = coord.ErrNoSpace
	case is(err, rpctypes.ErrRequestTooLarge, rpctypes.ErrTooManyOps),
		status.Code(err) == codes.ResourceExhausted && strings.Contains(err.Error(), "received message larger than max"):
		cause = coord.ErrTooLarge
	case is(err, rpctypes.ErrLeaseTTLTooLarge):
		cause = coord.ErrInvalid
	case is(err, rpctypes.ErrNoLeader, rpctypes.ErrTooManyRequests, rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision, errLearner):
		cause = coord.ErrUnavailable
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", cause, status.Convert(err).Message())
}
