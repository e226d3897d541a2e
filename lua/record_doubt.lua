-- Ends an attempt's run as unknown, kept for ttl ms. Replies "+", or "-" if the
-- run is no longer its.
local function op(key, attempt, input, about, ttl)
  local r = parse(key, call('GET', key))
  if r.state ~= 'u' then r.about = about end -- A resend must not bring back what has been erased.
  if lost(r, attempt) then return write_back(key, r, attempt, input, '0', ttl) end
  if r.attempt ~= attempt or r.state == 'd' then return '-' end
  wake_waiters(key, r)
  if running(r) then r.state, r.ends = 'u', after('0') end
  return write(key, r, ttl)
end
