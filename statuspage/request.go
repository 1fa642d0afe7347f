package statuspage

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	defaultWait, longestWait = 30 * time.Second, time.Minute
	defaultLimit, maxLimit   = 1000, 10_000
)

// refusal is an answer other than 200.
type refusal struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"error"`
}

func (r *refusal) Error() string { return r.Message }

func refuse(status int, code, format string, args ...any) error {
	return &refusal{status, code, fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return refuse(http.StatusBadRequest, "bad_request", format, args...)
}

func notFound(format string, args ...any) error {
	return refuse(http.StatusNotFound, "not_found", format, args...)
}

// query is a request's parameters. Each endpoint takes some of them.
type query struct {
	after, topicID, search, from string
	wait                         time.Duration
	offset, limit                int
	unhealthy                    bool
}

// parseQuery refuses a parameter that is not among those taken: a mistyped "after" would
// otherwise turn a wait into a busy loop.
func parseQuery(raw string, taken []string) (query, error) {
	values, err := url.ParseQuery(raw)
	if err != nil {
		return query{}, badRequest("the query cannot be read: %v", err)
	}
	q := query{wait: defaultWait, limit: defaultLimit}
	for name, given := range values {
		if !slices.Contains(taken, name) {
			return q, badRequest("unknown parameter %.40q: this path takes %s", name, strings.Join(taken, ", "))
		}
		if len(given) > 1 {
			return q, badRequest("%s is given more than once", name)
		}
		if want := q.set(name, given[0]); want != "" {
			return q, badRequest("%s must be %s, not %.40q", name, want, given[0])
		}
	}
	return q, nil
}

// set returns what the parameter takes if text is not that, and otherwise nothing.
func (q *query) set(name, text string) (want string) {
	var err error
	switch name {
	case "after":
		q.after = text
	case "topic_id":
		q.topicID = text
	case "q":
		q.search = strings.ToLower(text)
	case "from":
		q.from = text
	case "wait":
		if q.wait, err = time.ParseDuration(text); err != nil || q.wait < 0 || q.wait > longestWait {
			return "a duration from 0s to 60s"
		}
	case "offset":
		if q.offset, err = strconv.Atoi(text); err != nil || q.offset < 0 {
			return "a number from 0"
		}
	case "limit":
		if q.limit, err = strconv.Atoi(text); err != nil || q.limit < 1 || q.limit > maxLimit {
			return fmt.Sprintf("a number from 1 to %d", maxLimit)
		}
	case "unhealthy":
		if q.unhealthy, err = strconv.ParseBool(text); err != nil {
			return "true or false"
		}
	}
	return ""
}

// paging says which part of a list an answer holds.
type paging struct {
	Total int `json:"total"`
	// NextOffset is absent from the last part.
	NextOffset int `json:"next_offset,omitempty"`
}

// admit counts one more item of the list, and reports whether it is in the part that was asked for.
func (p *paging) admit(q query) bool {
	place := p.Total - q.offset
	if p.Total++; place == q.limit {
		p.NextOffset = q.offset + q.limit
	}
	return place >= 0 && place < q.limit
}

// endpoint makes a handler of a function that returns an answer to send as JSON.
func endpoint(answer func(*http.Request, query) (any, error), parameters ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var body any
		q, err := parseQuery(r.URL.RawQuery, parameters)
		if err == nil {
			body, err = answer(r, q)
		}
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			no := &refusal{http.StatusServiceUnavailable, "unavailable", err.Error()}
			errors.As(err, &no)
			w.WriteHeader(no.status)
			body = no
		}
		_ = json.NewEncoder(w).Encode(body) // It fails only if the receiver has gone.
	}
}
