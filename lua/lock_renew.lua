-- Extends a lock's lease. Replies "+", or "-" if the lock is not the caller's.
local function op(key, value, lease, limit)
  -- A restart may have dropped the lock, but nobody can have had it since.
  if not holds(key, value) and not (hold_off(lease) and not holds(key, 'revoked ' .. value) and not busy_for(key, value, limit)) then
    return '-'
  end
  put(key, value, lease, limit)
  return '+'
end
