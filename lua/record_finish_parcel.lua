-- Is record_finish for a large record, which has just been stored under the key
-- parcel so that Lua need not hash it. Replies "?" if it could not be moved.
local function op(key, parcel, attempt, ttl)
  local allowed = may_finish(key, attempt)
  -- The expiry comes first, so that no failure can leave the record with the parcel's.
  if allowed and call('PEXPIRE', parcel, ttl) == 1 and not redis.pcall('RENAME', parcel, key).err then
    return '+'
  end
  call('DEL', parcel)
  return allowed and '?' or '-'
end
