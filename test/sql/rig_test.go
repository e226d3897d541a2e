package oncesql_test

import (
	"testing"

	"github.com/onceward/onceward/internal/testkit/sqlrig"
)

func TestEachDatabaseStartsEmpty(t *testing.T) {
	for _, kind := range sqlrig.Kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			for range 2 {
				if _, err := sqlrig.New(t, kind).Open(t).ExecContext(t.Context(), "CREATE TABLE taken (n INTEGER)"); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}
