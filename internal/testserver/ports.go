package testserver

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// The kernel hands out ports from 32768 up, to port 0 and to outgoing connections. Below that,
// nothing takes a port by chance while its server is down.
const firstPort, portCount = 20000, 4000

// FreeAddr returns a loopback address that is the test's alone until it ends, also while nothing
// listens on it, and against other test binaries.
func FreeAddr(t testing.TB) string {
	t.Helper()
	addr, release, err := ReserveAddr()
	require.NoError(t, err)
	t.Cleanup(release)
	return addr
}

// ReserveAddr is FreeAddr without a test. The address is held until release is called.
func ReserveAddr() (addr string, release func(), err error) {
	locks := filepath.Join(os.TempDir(), fmt.Sprintf("regent-ports-%d", os.Getuid()))
	if err := os.MkdirAll(locks, 0o700); err != nil {
		return "", nil, err
	}
	for range 200 {
		port := fmt.Sprint(firstPort + rand.IntN(portCount))
		addr = net.JoinHostPort("127.0.0.1", port)
		var lock *os.File
		if lock, err = os.OpenFile(filepath.Join(locks, port), os.O_RDONLY|os.O_CREATE, 0o600); err != nil {
			break
		}
		if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			if err = checkUnused(addr); err == nil {
				return addr, func() { _ = lock.Close() }, nil
			}
		}
		_ = lock.Close()
	}
	return "", nil, fmt.Errorf("no free port: %w", err)
}

func checkUnused(addr string) error {
	// A child forked just now would hold a copy of the listener until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	return l.Close()
}
