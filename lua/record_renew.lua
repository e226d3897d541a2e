-- Extends an attempt's lease. Replies "+", or "-" if the run is no longer its.
local function op(key, attempt, lease, ttl)
  local r = parse(call('GET', key))
  if r.attempt ~= attempt or not running(r) then return '-' end
  r.ends = after(lease)
  return write(key, r, ttl)
end
