package lock

import "sync"

// lines has the callers of one Locker that are waiting, by name.
type lines struct {
	mu     sync.Mutex
	byName map[string]*line
}

// A line is the callers waiting for one name. One at a time, in order, is the
// lookout: it watches the clock and shows Redis that the Client is alive. The
// others cost nothing until they are woken.
type line struct {
	lookout chan struct{} // full while somebody is
	waiting int
}

func (ls *lines) has(name string) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.byName[name] != nil
}

func (ls *lines) join(name string) *line {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byName == nil {
		ls.byName = make(map[string]*line)
	}
	if ls.byName[name] == nil {
		ls.byName[name] = &line{lookout: make(chan struct{}, 1)}
	}
	ls.byName[name].waiting++
	return ls.byName[name]
}

func (ls *lines) leave(name string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byName[name].waiting--; ls.byName[name].waiting == 0 {
		delete(ls.byName, name)
	}
}
