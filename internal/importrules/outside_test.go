package importrules

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A copy of the memory backend stands for anyone's, with the tests that docs/backends.md asks for.
func TestABackendCompilesOutsideTheModule(t *testing.T) {
	checkout, err := filepath.Abs("../..")
	require.NoError(t, err)
	files := []string{"../../go.mod", "../../go.sum", "testdata/outside_test.go"}
	for _, name := range list(t, "-f", `{{join .GoFiles "\n"}}`, "./coord/memory") {
		files = append(files, "../../coord/memory/"+name)
	}
	dir := t.TempDir()
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		text := string(data)
		if filepath.Base(file) == "go.mod" { // with the same requirements, nothing has to be looked up
			text = strings.Replace(text, module, "example.com/outside", 1)
			text += fmt.Sprintf("\nrequire %[1]s v0.0.0\nreplace %[1]s => %q\n", module, checkout)
		}
		require.NoError(t, os.WriteFile(filepath.Join(dir, filepath.Base(file)), []byte(text), 0o600))
	}

	vet := exec.CommandContext(t.Context(), "go", "vet", ".")
	vet.Dir, vet.Env = dir, append(os.Environ(), "GOWORK=off")
	out, err := vet.CombinedOutput()
	require.NoError(t, err, "%s", out)
}
