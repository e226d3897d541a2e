-- Stores a done record for ttl ms. Replies "+", or "-" if the run is no longer
-- the caller's.
local function op(key, done, ttl)
  local allowed, resent = may_finish(key, sub(done, 5, 16))
  if not allowed then return '-' end
  if resent then call('PEXPIRE', key, ttl) else call('SET', key, done, 'PX', ttl) end
  return '+'
end
