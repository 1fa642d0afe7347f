//go:build !linux

package testserver

import "syscall"

// Only Linux can tie a child to its parent. Elsewhere a server that is not stopped lives on.
func dieWithParent(*syscall.SysProcAttr) {}
