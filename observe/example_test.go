package observe_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/regent/regent"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/observe"
)

func Example() {
	store := memory.New()
	defer func() { _ = store.Close() }()

	monitor := observe.New() // a program passes it to http.Serve
	probe := func(path string) {
		answer := httptest.NewRecorder()
		monitor.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Print(path, " ", answer.Code, " ", answer.Body)
	}
	probe("/registered")

	node, err := regent.Start(context.Background(), monitor.Measure(store), regent.Config{ID: 1, Listen: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = node.Close() }()
	monitor.Watch(node)
	probe("/registered")
	// Output:
	// /registered 503 the node is starting
	// /registered 200 ok
}
