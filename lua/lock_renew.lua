-- Extends a lock's lease. Replies "+", or "-" if the lock is not the caller's.
local function op(key, value, lease)
  if call('GET', key) ~= value then return '-' end
  call('PEXPIRE', key, lease)
  return '+'
end
