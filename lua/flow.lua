-- A flow has a ledger for as long as it is unfinished: "ow1l" and these fields.
--
--   hash      16 bytes: the hash of the input
--   pass      12 bytes: the latest pass, which alone may close the ledger
--   began     13 digits of Unix milliseconds
--   deadline  the same
--   tries     6 digits: how many passes Recover has made since the last Run
--   input     the rest
--
-- Beside it is a sorted set of the steps that have been noted. The flow is a member
-- of "all", by when it began, and of "due" or "retry", by when Recover is to look at it.

local HEAD = 64
local LINGER = 86400000     -- ms that a ledger outlives its deadline, and the record
local INDEX_LINGER = 30 * LINGER

local function now_ms()
  return math.floor(now() / 1000)
end

-- read returns the ledger up to byte last, or nil.
local function read(ledger, last)
  local value = call('GETRANGE', ledger, '0', last)
  if value == '' then return nil end
  if sub(value, 1, 4) ~= 'ow1l' or #value < HEAD then error('FOREIGN') end
  return {
    hash = sub(value, 5, 20), pass = sub(value, 21, 32), began = tonumber(sub(value, 33, 45)),
    deadline = tonumber(sub(value, 46, 58)), tries = tonumber(sub(value, 59, HEAD)), input = sub(value, HEAD + 1),
  }
end

-- describe lists a ledger's fields, the ms until its deadline, and its steps in the order of their noting.
local function describe(l, steps)
  local noted = list(call('ZRANGEBYSCORE', steps, '-inf', '+inf'))
  return list({ l.hash, l.pass, digits(l.began), digits(l.deadline - now_ms()), digits(l.tries), l.input, noted })
end

local function enter(index, member, score, l)
  call('ZADD', index, digits(score), member)
  local ttl = math.max(l.deadline - now_ms(), 0) + INDEX_LINGER
  if call('PTTL', index) < ttl then call('PEXPIRE', index, digits(ttl + LINGER)) end
end

-- schedule has Recover look at the flow in delay ms. Those that it has tried wait
-- apart, so that they never hold up the others.
local function schedule(l, due, retry, member, delay)
  call('ZREM', l.tries > 0 and due or retry, member)
  enter(l.tries > 0 and retry or due, member, now_ms() + delay, l)
end

-- forget reports whether the flow was in the index.
local function forget(ledger, steps, due, retry, all, member)
  call('DEL', ledger, steps)
  call('ZREM', due, member)
  call('ZREM', retry, member)
  return call('ZREM', all, member) == 1
end

