-- Stores a done record for ttl ms. Replies "+", or "-" if the run is no longer
-- the caller's.
local function op(key, done, ttl)
  if not may_finish(key, sub(done, 5, 16)) then return '-' end
  call('SET', key, done, 'PX', ttl)
  return '+'
end
