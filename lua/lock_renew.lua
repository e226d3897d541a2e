-- Extends a lock's lease. Replies "+", or "-" if the lock is not the caller's.
local function op(key, value, lease)
  local holder = call('GET', key)
  -- A restart may have dropped the lock, but nobody can have had it since.
  if not holder and hold_off(lease) then return call('SET', key, value, 'PX', lease) and '+' end
  if holder ~= value then return '-' end
  call('PEXPIRE', key, lease)
  return '+'
end
