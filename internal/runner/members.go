package runner

import (
	"context"
	"iter"
	"strconv"

	"github.com/onceward/onceward/lua"
)

// A Page is some members of a sorted set, lowest score first.
type Page struct {
	Key     string
	Members []string
	Scores  []string
}

// Members yields all the members of some sorted sets, about size at a time. An error ends it.
func (r *Runner) Members(ctx context.Context, keys []string, size int) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		var ops []*Op
		for _, key := range keys {
			ops = append(ops, NewOp(lua.IndexPage, key, "0", strconv.Itoa(size)))
		}
		for len(ops) > 0 {
			if err := r.DoAll(ctx, ops); err != nil {
				yield(Page{}, err)
				return
			}
			answered := ops
			ops = nil
			for _, op := range answered {
				page := Page{Key: op.key()}
				for items := lua.Items(op.reply); len(items) >= 2; items = items[2:] {
					page.Members, page.Scores = append(page.Members, items[0]), append(page.Scores, items[1])
				}
				if len(page.Members) > 0 && !yield(page, nil) {
					return
				}
				if len(page.Members) >= size {
					ops = append(ops, NewOp(lua.IndexPage, page.Key, page.Scores[len(page.Scores)-1], strconv.Itoa(size)))
				}
			}
		}
	}
}
