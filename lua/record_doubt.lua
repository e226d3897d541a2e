-- Ends an attempt's run as unknown, kept for ttl ms. Replies "+", or "-" if the
-- run is no longer its.
local function op(key, attempt, ttl)
  local r = parse(call('GET', key))
  if r.attempt ~= attempt or r.state == 'd' then return '-' end
  if r.state == 'w' then wake(key) end
  if running(r) then r.state, r.ends = 'u', after('0') end
  return write(key, r, ttl)
end
