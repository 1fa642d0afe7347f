//go:build browser

package statuspage_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/internal/testserver"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the page")

// WebDriver's codes for keys.
const tab, enter = "\ue004", "\ue007"

// browser is a headless Chromium. It is driven by WebDriver's few HTTP calls, so that the module's
// users inherit no library for it.
type browser struct {
	t   *testing.T
	url string
}

type object = map[string]any

func newBrowser(t *testing.T) *browser {
	chromium, err := exec.LookPath("chromium")
	require.NoError(t, err)
	address := testserver.FreeAddr(t)
	_, port, _ := net.SplitHostPort(address)
	driver := exec.Command("chromedriver", "--port="+port)
	require.NoError(t, driver.Start())
	t.Cleanup(func() { _ = driver.Process.Kill(); _ = driver.Wait() })
	b := &browser{t, "http://" + address}
	require.Eventually(t, func() bool { return b.try(http.MethodGet, "/status", nil, nil) == nil }, patience, 20*time.Millisecond)

	args := []string{"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--hide-scrollbars"}
	if os.Geteuid() == 0 { // Chromium's sandbox refuses to run as root.
		args = append(args, "--no-sandbox")
	}
	var session struct{ SessionID string }
	b.post("/session", object{"capabilities": object{"alwaysMatch": object{
		"goog:chromeOptions": object{"binary": chromium, "args": args}, "goog:loggingPrefs": object{"browser": "SEVERE"},
	}}}, &session)
	b.url += "/session/" + session.SessionID
	t.Cleanup(func() {
		b.checkLog()
		assert.NoError(t, b.try(http.MethodDelete, "", nil, nil))
	})
	b.resize(1280, 900)
	return b
}

func (b *browser) try(method, path string, in, out any) error {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(b.t.Context()), patience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, b.url+path, &body)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(resp.Body)
		return fmt.Errorf("%s %s: %.500s", method, path, text)
	}
	return json.NewDecoder(resp.Body).Decode(&struct{ Value any }{out})
}

func (b *browser) post(path string, in, out any) {
	b.t.Helper()
	require.NoError(b.t, b.try(http.MethodPost, path, in, out))
}

// checkLog fails on a script's error or a breach of the content policy. The tests cause failed requests themselves.
func (b *browser) checkLog() {
	var entries []struct{ Source, Message string }
	assert.NoError(b.t, b.try(http.MethodPost, "/se/log", object{"type": "browser"}, &entries))
	for _, e := range entries {
		assert.Equal(b.t, "network", e.Source, e.Message)
	}
}

func (b *browser) open(url string) { b.post("/url", object{"url": url}, nil) }

func (b *browser) devtools(command string, params object) {
	b.post("/goog/cdp/execute", object{"cmd": command, "params": params}, nil)
}

func (b *browser) resize(width, height int) {
	b.devtools("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
}

func evaluate[T any](t require.TestingT, b *browser, expression string, args ...any) (result T) {
	require.NoError(t, b.try(http.MethodPost, "/execute/sync", object{"script": "return " + expression, "args": append([]any{}, args...)}, &result))
	return result
}

// shows waits until the text of an element, as a reader sees it, has all the wanted pieces.
func (b *browser) shows(selector string, wanted ...string) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(c *assert.CollectT) {
		text := evaluate[string](c, b, `document.querySelector(arguments[0])?.innerText.replace(/\s+/g, ' ') ?? ''`, selector)
		for _, want := range wanted {
			assert.Contains(c, text, want)
		}
	}, patience, 100*time.Millisecond)
}

func (b *browser) count(selector string) int {
	return evaluate[int](b.t, b, `document.querySelectorAll(arguments[0]).length`, selector)
}

func (b *browser) click(selector string) {
	b.t.Helper()
	var found map[string]string
	b.post("/element", object{"using": "css selector", "value": selector}, &found)
	for _, id := range found {
		b.post("/element/"+id+"/click", object{}, nil)
	}
}

func (b *browser) press(keys string) {
	var actions []object
	for _, key := range keys {
		actions = append(actions, object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	b.post("/actions", object{"actions": []object{{"type": "key", "id": "keyboard", "actions": actions}}}, nil)
}

func (b *browser) focusedLink() string {
	return evaluate[string](b.t, b, `document.activeElement.getAttribute('href') ?? ''`)
}

// tabTo presses Tab until a link has the focus.
func (b *browser) tabTo(href string) {
	b.t.Helper()
	for presses := 0; b.focusedLink() != href; presses++ {
		require.Less(b.t, presses, 40, "the keyboard does not reach %s", href)
		b.press(tab)
	}
}

// photograph checks that the page fits its width, and saves a picture of all of it if that was asked for.
func (b *browser) photograph(name string, width int) {
	b.t.Helper()
	b.resize(width, 600)
	defer b.resize(1280, 900)
	size := evaluate[[2]int](b.t, b, `[document.documentElement.scrollWidth, document.documentElement.scrollHeight]`)
	assert.LessOrEqual(b.t, size[0], width, "%s scrolls sideways", name)
	if *screenshots == "" {
		return
	}
	b.resize(width, size[1])
	var png []byte
	require.NoError(b.t, b.try(http.MethodGet, "/screenshot", nil, &png))
	require.NoError(b.t, os.MkdirAll(*screenshots, 0o750))
	require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o600))
}
