package cluster

import (
	"context"
	"fmt"
)

// Request is one of this package's request types, as a pointer.
type Request interface {
	// Class says who serves the request and who may send it.
	Class() Class
	request()
}

// Response is one of this package's response types, as a pointer.
type Response interface{ response() }

// RequestFor is a request that is answered with R.
type RequestFor[R Response] interface {
	Request
	answer() R
}

// Class groups requests by sender and receiver.
type Class uint8

// The classes of request.
const (
	// ClassControl goes from the controller to a broker.
	ClassControl Class = iota + 1
	// ClassMember goes from a broker to the controller.
	ClassMember
	// ClassAdmin asks the controller for a change.
	ClassAdmin
	// ClassControllerQuery asks the controller a question.
	ClassControllerQuery
	// ClassSettings asks any node to change settings.
	ClassSettings
	// ClassQuery asks any node a question.
	ClassQuery
	// ClassPeer goes from any node to any other: heartbeats, and requests to witnesses or for loads.
	ClassPeer
)

// ForController reports whether only the active controller serves the class.
func (c Class) ForController() bool {
	return c == ClassMember || c == ClassAdmin || c == ClassControllerQuery
}

// Peer describes the connection that a request arrived on.
type Peer struct {
	// Conn numbers a listener's connections in the order it accepted them, from 1.
	Conn uint64
	// Address is the remote address, for logs.
	Address string
}

// Server answers requests, from many goroutines at once. An error refuses the
// whole request, and reaches the caller with its [Code].
type Server interface {
	Serve(ctx context.Context, from Peer, req Request) (Response, error)
}

// Transport carries requests between nodes. The default speaks Kafka's
// protocol over TCP.
type Transport interface {
	// Listen binds address. Connections wait until the listener serves.
	Listen(address string) (Listener, error)
	// Dial connects to address, resolving its name anew.
	Dial(ctx context.Context, address string) (Conn, error)
}

// Listener is a bound address.
type Listener interface {
	// Address returns the bound host:port, with the port that was chosen for 0.
	Address() string
	// Serve hands requests to s, those of one connection one at a time and in
	// order. It returns after Close, once every call to s has returned.
	Serve(s Server) error
	// Close drops all connections and ends the contexts of running requests.
	Close() error
}

// Conn is one connection to a node. It never reconnects.
type Conn interface {
	// Call sends req and waits for its answer, or for ctx to end. Calls take
	// turns. An error that holds no [Code] means that the connection is broken and
	// that the request may or may not be carried out.
	Call(ctx context.Context, req Request) (Response, error)
	Close() error
}

// Call is [Conn.Call] with the response in its own type.
func Call[R Response](ctx context.Context, conn Conn, req RequestFor[R]) (R, error) {
	resp, err := conn.Call(ctx, req)
	if err != nil {
		return req.answer(), err
	}
	typed, ok := resp.(R)
	if !ok {
		return typed, fmt.Errorf("%T was answered with %T", req, resp)
	}
	return typed, nil
}

// answeredBy ties a request to its response type.
type answeredBy[R Response] struct{}

func (answeredBy[R]) request()         {}
func (answeredBy[R]) answer() (none R) { return none }

type isResponse struct{}

func (isResponse) response() {}
