-- Releases a lock and wakes the next waiter. If the attempt that took it may still
-- be on the wire, tombstone is the ms for which it must not land, and else empty.
-- A waiter, if one is given, leaves the queue in the same step. If heir is given, it
-- holds the lock from now on: for keep ms, or for what is left of the lease.
-- Replies "+", or "-" if the lock was not the caller's.
local function op(key, queue, value, tombstone, waiter, lease, heir, keep)
  if heir ~= '' and keep == '' then keep = digits(math.max(left(key, value), 1)) end
  local held = drop(key, value)
  local revoked = not held and drop(key, 'revoked ' .. value)
  if held and heir ~= '' then put(key, heir, keep) end
  held = held or (not revoked and drop(key, 'handed ' .. value)) -- its ticket reached nobody
  if waiter ~= '' then call('ZREM', queue, waiter) end

  if tombstone ~= '' then
    call('ZREMRANGEBYSCORE', queue, digits(-now()), LOWEST_INBOX)
    call('ZADD', queue, digits(-now() - tombstone * 1000), value)
    keep_for(queue, tombstone)
  end
  local vacant = not held and call('EXISTS', key) == 0
  if (held or vacant or SHARED) and call('EXISTS', queue) == 1 then wake_next(queue) end
  return (held or ((vacant or SHARED) and not revoked and hold_off(lease))) and '+' or '-'
end
