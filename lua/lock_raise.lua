-- Extends a lock's lease, and raises its counter to a fence that was chosen
-- among several servers or names, so that the next holder's is larger.
-- Replies "+", or "-" if the lock is not the caller's.
local function op(key, counter, value, lease, fence)
  if call('GET', key) ~= value then return '-' end
  call('PEXPIRE', key, lease)
  if tonumber(call('GET', counter) or 0) < tonumber(fence) then record_fence(counter, fence) end
  return '+'
end
