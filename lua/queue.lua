-- A lock's queue is a sorted set that exists only while it is needed. The range
-- of a score says what its member is:
--
--   +microseconds   a waiter, and when it arrived; its ID starts with its inbox
--   -milliseconds   an inbox, and until when its Client counts as alive
--   -microseconds   a tombstone: the value of an attempt that is over, and until when
--   -microseconds   ROLL_CALL, and when the latest one ends
--
-- A Client shows that it is alive for all its waiters, so a long queue costs no
-- more to keep than a short one.

local LOWEST_INBOX = '-100000000000000'

-- After Redis itself has stalled, every Client looks dead. So before any is passed
-- over, they all get ROLL_CALL_MS to show up, and the result holds for a second.
local ROLL_CALL, ROLL_CALL_MS = 'roll call', 400

local function inbox(waiter)
  return sub(waiter, 1, 12)
end

local function keep_for(queue, ms)
  if call('PTTL', queue) < tonumber(ms) then call('PEXPIRE', queue, ms) end
end

local function front(queue)
  return call('ZRANGEBYSCORE', queue, '0', '+inf', 'LIMIT', '0', '1')[1]
end

-- roll_call returns the ms that are left of the roll call, and starts one if needed.
local function roll_call(queue)
  local left = (-(call('ZSCORE', queue, ROLL_CALL) or 0) - now()) / 1000
  if left > -1000 then return left end
  call('ZADD', queue, digits(-now() - ROLL_CALL_MS * 1000), ROLL_CALL)
  return ROLL_CALL_MS
end

-- first_alive returns the waiter whose turn it is, and the ms for which it
-- counts as alive. It drops the dead ahead of it, though not so many at once as
-- to hold Redis up: then it returns a dead one and 0. For a caller that cannot
-- wait there is no roll call.
local function first_alive(queue, can_wait)
  local waiter
  for _ = 1, 256 do
    waiter = front(queue)
    if not waiter then
      call('ZREMRANGEBYSCORE', queue, digits(-now()), '0')
      call('ZREM', queue, ROLL_CALL)
      return nil
    end
    local left = -(call('ZSCORE', queue, inbox(waiter)) or 0) - now() / 1000
    if left <= 0 and can_wait then left = roll_call(queue) end
    if left > 0 then return waiter, left end
    call('ZREM', queue, waiter)
  end
  return waiter, 0
end

local function wake_next(queue)
  local waiter = first_alive(queue, true)
  if waiter then wake(waiter, inbox(waiter)) end
end

