-- Empties a window. The caller's attempt gets a tombstone, so that a resend
-- does not wipe what was allowed in between.
local function op(key, attempt, per)
  if not call('ZSCORE', key, attempt) then
    call('ZREMRANGEBYSCORE', key, '0', '+inf')
    call('ZREM', key, REFUSED)
  end
  return add_tombstone(key, attempt, per)
end
