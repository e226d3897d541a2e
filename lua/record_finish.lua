-- Stores a done record for ttl ms. Replies "+", or "-" if the run is no longer
-- the caller's.
local function op(key, done, ttl)
  local allowed, resent = may_finish(key, sub(done, 5, 16))
  if not allowed then return '-' end
  if resent then call('PEXPIRE', key, ttl) else call('SET', key, done, 'PX', ttl) end
  return '+'
end

local function whole(n, ttl)
  if not can_set_all() then return nil end
  local stored, args = call('MGET', unpack(KEYS)), ARGV
  for i = 1, n do
    if not stored[i] or sub(stored[i], 1, 16) ~= 'ow1r' .. sub(args[i + 1], 5, 16) then return nil end
  end
  return set_all(KEYS, nil, ttl, 'XX') and granted(n)
end
