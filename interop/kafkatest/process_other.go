//go:build !linux

package kafkatest

import "syscall"

func killedWithParent() *syscall.SysProcAttr { return nil }
