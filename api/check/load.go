package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// module is the code as it is now.
type module struct {
	path     string
	public   []string
	importer types.Importer
}

func goList(dir string, args ...string) ([]string, error) {
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n"), nil
}

func loadModule(dir string) (*module, error) {
	lines, err := goList(dir, "-f", `{{if and .GoFiles (ne .Name "main")}}{{.Module.Path}} {{.ImportPath}}{{end}}`, "./...")
	if err != nil {
		return nil, err
	}
	m := &module{}
	for _, line := range lines {
		var path string
		if m.path, path, _ = strings.Cut(line, " "); isPublic(m.relative(path)) {
			m.public = append(m.public, path)
		}
	}
	if lines, err = goList(dir, append([]string{"-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}, m.public...)...); err != nil {
		return nil, err
	}
	exports := map[string]string{}
	for _, line := range lines {
		path, file, _ := strings.Cut(line, " ")
		exports[path] = file
	}
	m.importer = importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[path])
	})
	return m, nil
}

func isPublic(relative string) bool {
	parts := strings.Split(relative, "/")
	return !slices.Contains(parts, "internal") && !slices.Contains([]string{"cmd", "examples", "interop"}, parts[0])
}

func (m *module) owns(path string) bool { return strings.HasPrefix(path+"/", m.path+"/") }

// relative returns a package's folder, and "" for the root.
func (m *module) relative(path string) string {
	return strings.TrimPrefix(strings.TrimPrefix(path, m.path), "/")
}

const rootFile = "root"

func (m *module) fileName(path string) string {
	return cmp.Or(strings.ReplaceAll(m.relative(path), "/", "."), rootFile) + ".txt"
}

func (m *module) pathOf(fileName string) string {
	if name := strings.TrimSuffix(fileName, ".txt"); name != rootFile {
		return m.path + "/" + strings.ReplaceAll(name, ".", "/")
	}
	return m.path
}

// baseline type-checks the stored packages. Other modules' are taken as they are now.
type baseline struct {
	now      *module
	dir      string
	packages map[string]*types.Package
}

func loadBaseline(m *module, dir string) (map[string]*types.Package, error) {
	files, _ := filepath.Glob(filepath.Join(dir, "*.txt")) // the pattern is sound
	if len(files) == 0 {
		return nil, fmt.Errorf("there is no baseline in %s", dir)
	}
	b := baseline{m, dir, map[string]*types.Package{}}
	for _, file := range files {
		if _, err := b.Import(m.pathOf(filepath.Base(file))); err != nil {
			return nil, fmt.Errorf("the baseline: %w", err)
		}
	}
	return b.packages, nil
}

func (b baseline) Import(path string) (*types.Package, error) {
	if !b.now.owns(path) {
		return b.now.importer.Import(path)
	}
	if pkg := b.packages[path]; pkg != nil {
		return pkg, nil
	}
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, filepath.Join(b.dir, b.now.fileName(path)), nil, 0)
	if err != nil {
		return nil, err
	}
	checker := types.Config{Importer: b, IgnoreFuncBodies: true}
	b.packages[path], err = checker.Check(path, positions, []*ast.File{file}, nil)
	return b.packages[path], err
}
