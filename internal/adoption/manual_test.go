// Package adoption tests what a newcomer meets: the manual's quick start and links, and, with
// the build tag long, the module as it is fetched from outside the checkout.
package adoption

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const checkout = "../.."

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

// quickStart returns the program in the README of the module in dir.
func quickStart(t *testing.T, dir string) string {
	t.Helper()
	block := regexp.MustCompile("(?s)```go\n(package .*?)```").FindStringSubmatch(read(t, dir, "README.md"))
	require.NotNil(t, block, "the README has no Go code")
	return block[1]
}

func TestTheQuickStartIsTheExample(t *testing.T) {
	example, shown := read(t, checkout, "examples/quickstart/main.go"), quickStart(t, checkout)
	require.Equal(t, example[strings.Index(example, "package main\n"):], shown)
	require.LessOrEqual(t, strings.Count(shown, "\n"), 30)
}

// prose returns a page without its code blocks.
func prose(t *testing.T, page string) string {
	return regexp.MustCompile("(?s)```.*?```").ReplaceAllString(read(t, page), "")
}

func anchors(t *testing.T, page string) (all []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(prose(t, page), -1) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return all
}

func TestEveryLinkLeadsSomewhereAndEveryPageIsLinked(t *testing.T) {
	docs, err := filepath.Glob(filepath.Join(checkout, "docs/*.md"))
	require.NoError(t, err)
	require.NotEmpty(t, docs)
	readme, fromReadme := filepath.Join(checkout, "README.md"), map[string]bool{}
	for _, page := range append(docs, readme) {
		for _, link := range regexp.MustCompile(`\]\(([^):]+)\)`).FindAllStringSubmatch(prose(t, page), -1) {
			file, anchor, _ := strings.Cut(link[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); assert.NoError(t, err, page) && anchor != "" {
				assert.Contains(t, anchors(t, target), anchor, "%s links to %s", page, link[1])
			}
			if page == readme {
				fromReadme[target] = true
			}
		}
	}
	for _, page := range docs {
		assert.True(t, fromReadme[page], "the README does not link to %s", page)
	}
}
