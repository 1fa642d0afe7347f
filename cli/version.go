package cli

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

type version struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// buildVersion gives Regent's version, also where it is not the main module.
func buildVersion() version {
	v := version{"(devel)", runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/regent/regent" && module.Version != "" {
				v.Version = module.Version
			}
		}
	}
	return v
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Show the version",
		Example: "  regent version",
		Args:    takes(0, 0),
		RunE: action(func(context.Context, []string) error {
			v := buildVersion()
			return a.result(v, func() { a.out.linef("regent %s (%s, %s)", v.Version, v.Go, v.Platform) })
		}),
	}
}
