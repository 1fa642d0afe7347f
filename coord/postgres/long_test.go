//go:build long

package postgres_test

import (
	"testing"
	"time"
)

func TestTablesStayFlatAtFullSize(t *testing.T) { tablesStayFlat(t, 24*time.Hour) }
