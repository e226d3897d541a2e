//go:build linux

package faultrun

import (
	"os"
	"sync/atomic"
	"syscall"
	"unsafe"
)

const (
	maxCalls    = 1 << 24
	callsPerKey = 8
)

// A journal is a sparse file that every worker maps into its memory. What a
// worker writes there needs no flush, so a kill loses none of it.
type journal struct {
	begun    atomic.Int64
	answered [1 << 16]atomic.Bool // by worker
	calls    [maxCalls]Call
	tokens   [maxCalls / callsPerKey]sharedToken // by key
}

// A sharedToken is issued by one worker and spent by any.
type sharedToken struct {
	state  atomic.Uint32
	length uint8
	text   [59]byte
}

const (
	tokenAbsent = iota
	tokenBeingIssued
	tokenIssued
)

func openJournal(path string) (_ *journal, unmap func() error, _ error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	const size = unsafe.Sizeof(journal{})
	if err := file.Truncate(int64(size)); err != nil {
		return nil, nil, err
	}
	memory, err := syscall.Mmap(int(file.Fd()), 0, int(size), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return nil, nil, err
	}
	return (*journal)(unsafe.Pointer(&memory[0])), func() error { return syscall.Munmap(memory) }, nil
}

// newestKey is the key on which the workers are racing now.
func (j *journal) newestKey() int32 { return int32(j.begun.Load() / callsPerKey) }

// begin notes the start of a call, and returns its entry and a number that no other call has.
func (j *journal) begin(worker uint16, tool Tool, key int32) (*Call, int64) {
	n := j.begun.Add(1)
	c := &j.calls[n-1]
	c.Began, c.Worker, c.Key = Now(), worker, key
	c.Tool = tool // last, since an entry without one is ignored
	return c, n
}

// hasAnswerFor reports whether Redis has granted the worker anything.
func (j *journal) hasAnswerFor(worker uint16) bool { return j.answered[worker].Load() }
