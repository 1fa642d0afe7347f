package conformance

import "context"

// Proxy lets a test stand in for the network, so that stores with addresses run on virtual time.
type Proxy = proxy

// VerifyCheck runs one check, or all of a rule's if name is empty. With a nil newProxy it uses TCP.
func VerifyCheck(ctx context.Context, h Harness, newProxy func(...string) (Proxy, error), rule int, name string) (Report, error) {
	return (&suite{Harness: h, newProxy: newProxy}).run(ctx, func(c check, run func() Result) Result {
		if c.rule != rule || name != "" && c.name != name {
			return c.notRun("not asked for")
		}
		return run()
	})
}

// Checks lists every check, and whether the quick suite leaves it out.
func Checks() (all []Result, fullOnly []bool) {
	for _, c := range allChecks() {
		all, fullOnly = append(all, c.result(NotRun)), append(fullOnly, c.fullOnly)
	}
	return all, fullOnly
}
