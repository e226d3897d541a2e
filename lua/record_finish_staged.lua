-- Is record_finish for a large record, which has just been stored under a staging
-- key so that Lua need not hash it. Replies "?" if it could not be moved.
local function op(key, staged, attempt, ttl)
  local allowed, resent = may_finish(key, attempt)
  -- The expiry comes first, so that no failure can leave the record with the staging key's.
  if allowed and not resent and call('PEXPIRE', staged, ttl) == 1 and not redis.pcall('RENAME', staged, key).err then
    return '+'
  end
  call('DEL', staged)
  return allowed and '?' or '-'
end
