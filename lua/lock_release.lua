-- Releases a lock and wakes the next waiter. If the attempt that took it may still
-- be on the wire, tombstone is the ms for which it must not land, and else empty.
-- A waiter, if one is given, leaves the queue in the same step.
-- Replies "+", or "-" if the lock was not the caller's.
local function op(key, queue, value, tombstone, waiter, lease)
  local holder = call('GET', key)
  if holder == value then call('DEL', key) end
  if waiter ~= '' then call('ZREM', queue, waiter) end

  if tombstone ~= '' then
    call('ZREMRANGEBYSCORE', queue, digits(-now()), LOWEST_INBOX)
    call('ZADD', queue, digits(-now() - tombstone * 1000), value)
    keep_for(queue, tombstone)
  end
  if (holder == value or not holder) and call('EXISTS', queue) == 1 then wake_next(queue) end
  return (holder == value or (not holder and hold_off(lease))) and '+' or '-'
end
